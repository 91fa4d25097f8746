#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mlp_format.h"
#include "rollq_policy.h"

enum { word_bytes = 4, lanes = 8 };

static const char kDamaged[] = "the policy file is cut short or damaged; export it again";
static const char kNoMemory[] = "there is not enough memory for the policy";

struct RollqPolicy {
  struct MlpHeader header;
  RollqPolicySizes sizes;
  /* A copy of all that follows the header, and its parts. */
  void* body;
  const int32_t* widths;
  const int32_t* choices;
  const float* filter;
  const float* layers;
  const float* bounds;
  /* Room for the input and the output of any layer. */
  float* scratch;
  size_t widest;
};

static const char* check_file(const uint8_t* bytes, size_t size, struct MlpHeader* header) {
  memset(header, 0, sizeof *header);
  if (size > 0) memcpy(header, bytes, size < sizeof *header ? size : sizeof *header);
  if (header->magic != MLP_MAGIC) {
    return "this is not a policy file; make one with: rollq export DIR --mlp FILE";
  }
  if (header->version > MLP_VERSION) {
    return "the policy file is from a newer rollq; link with that one's library";
  }
  if (size < sizeof *header + word_bytes || size % word_bytes != 0) return kDamaged;
  uint32_t checksum;
  memcpy(&checksum, bytes + size - word_bytes, word_bytes);
  return checksum == mlp_checksum(bytes, size - word_bytes) ? NULL : kDamaged;
}

/* Finds the parts of a body of so many words. Returns 0 if they do not make it up exactly. */
static int find_parts(RollqPolicy* policy, uint64_t words) {
  const struct MlpHeader* header = &policy->header;
  if (header->layers < 1 || header->parts < 0 || header->bounds < 0) return 0;
  if (header->activation < 0 || (header->activation & ~MLP_LAYER_NORM) > MLP_ELU) return 0;
  const uint64_t counts = (uint64_t)header->layers + 1 + (uint64_t)header->parts;
  if (counts > words) return 0;
  const int32_t* widths = policy->widths = (const int32_t*)policy->body;
  for (uint64_t i = 0; i < counts; ++i) {
    if (widths[i] < 1) return 0;
  }
  policy->choices = widths + header->layers + 1;
  uint64_t used = counts + 2 * (uint64_t)widths[0];
  policy->widest = (size_t)widths[0];
  for (int32_t layer = 0; layer < header->layers && used <= words; ++layer) {
    used += ((uint64_t)widths[layer] + 1) * (uint64_t)widths[layer + 1];
    if ((size_t)widths[layer + 1] > policy->widest) policy->widest = (size_t)widths[layer + 1];
  }
  int64_t logits = 0;
  for (int32_t part = 0; part < header->parts; ++part) logits += policy->choices[part];
  if (used + 4 * (uint64_t)header->bounds != words) return 0;
  if (logits + header->bounds != widths[header->layers]) return 0;

  policy->filter = (const float*)policy->body + counts;
  policy->layers = policy->filter + 2 * (size_t)widths[0];
  policy->bounds = (const float*)policy->body + used;
  policy->sizes.observation = widths[0];
  policy->sizes.mask = (int32_t)logits;
  policy->sizes.action = header->parts + header->bounds;
  return 1;
}

static const char* fill(RollqPolicy* policy, const uint8_t* bytes, size_t size) {
  const char* error = check_file(bytes, size, &policy->header);
  if (error) return error;
  const size_t rest = size - sizeof policy->header;
  policy->body = malloc(rest);
  if (!policy->body) return kNoMemory;
  memcpy(policy->body, bytes + sizeof policy->header, rest);
  if (!find_parts(policy, rest / word_bytes - 1)) return kDamaged;
  policy->scratch = (float*)calloc(2 * policy->widest, sizeof(float));
  return policy->scratch ? NULL : kNoMemory;
}

const char* rollq_policy_load(const void* content, size_t size, RollqPolicy** policy) {
  *policy = (RollqPolicy*)calloc(1, sizeof **policy);
  const char* error = *policy ? fill(*policy, (const uint8_t*)content, size) : kNoMemory;
  if (error) {
    rollq_policy_close(*policy);
    *policy = NULL;
  }
  return error;
}

/* Reads to the end, or until the start shows it to be another kind of file. */
static const char* read_content(FILE* file, uint8_t** content, size_t* size) {
  const uint32_t magic = MLP_MAGIC;
  for (size_t room = 1 << 16;; room *= 2) {
    uint8_t* larger = (uint8_t*)realloc(*content, room);
    if (!larger) return kNoMemory;
    *content = larger;
    *size += fread(larger + *size, 1, room - *size, file);
    if (ferror(file)) return strerror(errno);
    if (*size < room || memcmp(larger, &magic, word_bytes) != 0) return NULL;
  }
}

const char* rollq_policy_open(const char* path, RollqPolicy** policy) {
  *policy = NULL;
  FILE* file = fopen(path, "rb");
  if (!file) return strerror(errno);
  uint8_t* content = NULL;
  size_t size = 0;
  const char* error = read_content(file, &content, &size);
  fclose(file);
  if (!error) error = rollq_policy_load(content, size, policy);
  free(content);
  return error;
}

void rollq_policy_close(RollqPolicy* policy) {
  if (!policy) return;
  free(policy->body);
  free(policy->scratch);
  free(policy);
}

RollqPolicySizes rollq_policy_sizes(const RollqPolicy* policy) { return policy->sizes; }

/* Separate sums let the compiler use vectors, and round less than one long sum. */
static float dot(const float* a, const float* b, size_t size) {
  float sums[lanes] = {0};
  size_t i = 0;
  for (; i + lanes <= size; i += lanes) {
    for (size_t lane = 0; lane < lanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  float total = 0;
  for (; i < size; ++i) total += a[i] * b[i];
  for (size_t lane = 0; lane < lanes; ++lane) total += sums[lane];
  return total;
}

static float clamp(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

static float activate(int32_t activation, float x) {
  if (activation == MLP_TANH) return tanhf(x);
  if (!(x < 0)) return x;
  return activation == MLP_RELU ? 0 : expm1f(x);
}

static void normalize(float* sums, size_t size) {
  float total = 0;
  for (size_t i = 0; i < size; ++i) total += sums[i];
  for (size_t i = 0; i < size; ++i) sums[i] -= total / (float)size;
  const float scale = 1 / sqrtf(dot(sums, sums, size) / (float)size + 1e-5f);
  for (size_t i = 0; i < size; ++i) sums[i] *= scale;
}

static void finish_hidden(int32_t activation, float* sums, size_t size) {
  if (activation & MLP_LAYER_NORM) normalize(sums, size);
  for (size_t i = 0; i < size; ++i) sums[i] = activate(activation & ~MLP_LAYER_NORM, sums[i]);
}

/* Returns the last layer's numbers, which are in the scratch. */
static const float* forward(RollqPolicy* policy, const float* observation) {
  const struct MlpHeader* header = &policy->header;
  float* in = policy->scratch;
  float* out = in + policy->widest;
  const float* mean = policy->filter;
  const float* scale = mean + policy->widths[0];
  for (int32_t i = 0; i < policy->widths[0]; ++i) {
    in[i] = clamp((observation[i] - mean[i]) * scale[i], -header->limit, header->limit);
  }
  const float* weight = policy->layers;
  for (int32_t layer = 0; layer < header->layers; ++layer) {
    const size_t inputs = (size_t)policy->widths[layer];
    const size_t outputs = (size_t)policy->widths[layer + 1];
    const float* bias = weight + inputs * outputs;
    for (size_t unit = 0; unit < outputs; ++unit) {
      out[unit] = dot(weight + unit * inputs, in, inputs) + bias[unit];
    }
    if (layer + 1 < header->layers) finish_hidden(header->activation, out, outputs);
    weight = bias + outputs;
    float* const spare = in;
    in = out;
    out = spare;
  }
  return in;
}

/* The first of the highest legal logits, or -1. */
static int32_t likeliest(const float* logits, const uint8_t* mask, int32_t choices) {
  int32_t best = -1;
  for (int32_t i = 0; i < choices; ++i) {
    if ((!mask || mask[i]) && (best < 0 || logits[i] > logits[best])) best = i;
  }
  return best;
}

static int all_finite(const float* values, int32_t size) {
  for (int32_t i = 0; i < size; ++i) {
    if (!isfinite(values[i])) return 0;
  }
  return 1;
}

const char* rollq_policy_act(RollqPolicy* policy, const float* observation, const uint8_t* mask,
                             float* action) {
  const struct MlpHeader* header = &policy->header;
  if (!all_finite(observation, policy->sizes.observation)) return "the observation is not finite";
  const float* outputs = forward(policy, observation);
  if (!all_finite(outputs, policy->widths[header->layers])) {
    return "the network's output is not finite";
  }
  for (int32_t part = 0; part < header->parts; ++part) {
    const int32_t choices = policy->choices[part];
    const int32_t choice = likeliest(outputs, mask, choices);
    if (choice < 0) return "the mask allows no action";
    *action++ = (float)choice;
    outputs += choices;
    if (mask) mask += choices;
  }
  const float* centre = policy->bounds;
  const float* reach = centre + header->bounds;
  const float* low = reach + header->bounds;
  const float* high = low + header->bounds;
  for (int32_t i = 0; i < header->bounds; ++i) {
    const float mean = header->squashed ? tanhf(outputs[i]) : outputs[i];
    action[i] = clamp(centre[i] + reach[i] * mean, low[i], high[i]);
  }
  return NULL;
}
