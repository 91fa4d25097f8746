/* The file that `rollq export --mlp` writes and the C library reads. It is made of little-endian
 * words of 32 bits:
 *
 *   MlpHeader
 *   int32 widths[layers + 1]     of the observation, and of each layer's output
 *   int32 choices[parts]
 *   float mean[widths[0]], scale[widths[0]]
 *   float weight[out][in], bias[out]      of each layer; the last gives logits and then means
 *   float centre[bounds], reach[bounds], low[bounds], high[bounds]
 *   uint32 the checksum of all before it */
#ifndef ROLLQ_MLP_FORMAT_H
#define ROLLQ_MLP_FORMAT_H

#include <stddef.h>
#include <stdint.h>

/* "RQML" */
#define MLP_MAGIC 0x4c4d5152u
#define MLP_VERSION 2u

#define MLP_TANH 0
#define MLP_RELU 1
#define MLP_ELU 2
/* From version 2 on, this bit of `activation` says that each hidden layer is first normalised. */
#define MLP_LAYER_NORM 16

struct MlpHeader {
  uint32_t magic;
  uint32_t version;
  int32_t activation;
  int32_t layers;
  int32_t parts;
  int32_t bounds;
  /* Whether a mean goes through tanh. */
  int32_t squashed;
  /* The network sees (x - mean) * scale, kept within this distance of 0. It may be infinite. */
  float limit;
};

/* FNV-1a. */
static inline uint32_t mlp_checksum(const uint8_t* bytes, size_t size) {
  uint32_t hash = 2166136261u;
  for (size_t i = 0; i < size; ++i) hash = (hash ^ bytes[i]) * 16777619u;
  return hash;
}

#endif
