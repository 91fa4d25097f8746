#include "lib/job/seat_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "lib/core/error.h"
#include "lib/job/encoders.h"
#include "lib/job/job_settings.h"

namespace rollq {
namespace {

/// A linear model between the seat's spaces.
ModelSpec ends_of(const Seat& seat) {
  const FlatSpace& seen = seat.observation;
  if (seen.kind != FlatSpace::Kind::box || (seen.dtype != DType::f32 && !seen.is_image())) {
    throw InputError(fmt::format("observations must be a box of f32 or an image, not {} of {}",
                                 seen.describe(), name_of(seen.dtype)));
  }
  const FlatSpace& action = seat.action;
  return {.inputs = {{.size = static_cast<int>(seen.size()) * seat.frame_stack,
                      .frames = seat.frame_stack,
                      .bytes = seen.is_image()}},
          .heads = heads_for(action.choice_counts(), static_cast<int>(action.low.size()))};
}

}  // namespace

const Seat& only_seat(const EnvSpec& spec) {
  if (spec.seats.size() == 1) return spec.seats.front();
  throw InputError(fmt::format("{} has {} agents, and only single-agent environments can be run",
                               spec.id, spec.seats.size()));
}

ModelSpec model_for(const Seat& seat, const ModelSettings& model, bool critic) {
  ModelSpec spec = ends_of(seat);
  if (spec.input().bytes && model.observation_filter != FilterKind::none) {
    throw InputError(
        "model.observation_filter is not for images, which are divided by 255; set it to \"none\"");
  }
  spec.hidden = model.hidden;
  spec.critic_hidden = model.critic_hidden;
  spec.layer_norm = model.layer_norm;
  spec.activation = model.activation;
  spec.critic = critic;
  spec.shared_critic = critic && model.shared_critic;
  add_encoders(spec, seat, model);
  spec.input().standardize_frames = model.standardize_frames;
  spec.script.name = model.file;
  if (!model.file.empty()) spec.input().frame = seat.observation.shape;
  if (!model.module.empty()) {
    spec.script = {.name = model.module, .call = "{}"};
    spec.input().frame = seat.observation.shape;
    spec.sequence = model.sequence;
  }
  if (model.memory != Memory::none) {
    spec.memory = model.memory;
    spec.memory_width = model.memory_width;
    spec.sequence = model.sequence;
  }
  // Throws if the convolutions do not fit.
  weight_layout(spec);
  return spec;
}

ModelSpec AlgorithmConfig::model(const JobSettings& job, const Seat& seat) const {
  return model_for(seat, job.model, needs().critic);
}

void require_fit(const ModelSpec& model, const Seat& seat, std::string_view env) {
  ModelSpec needed = ends_of(seat);
  if (!model.input().frame.empty()) needed.input().frame = seat.observation.shape;
  if (same_ends(model, needed)) return;
  throw FormatError(fmt::format("the policy has {}, but {} has {}", describe_spaces(model), env,
                                describe_spaces(needed)));
}

void scale_action(const FlatSpace& space, std::span<const float> drawn, std::span<float> scaled) {
  std::ranges::copy(drawn.first(space.parts.size()), scaled.begin());
  drawn = drawn.subspan(space.parts.size());
  scaled = scaled.subspan(space.parts.size());
  for (std::size_t i = 0; i < drawn.size(); ++i) {
    const double low = space.low[i];
    const double high = space.high[i];
    const double action = std::isfinite(high - low) ? (low + high) / 2 + (high - low) / 2 * drawn[i]
                                                    : static_cast<double>(drawn[i]);
    scaled[i] = static_cast<float>(std::clamp(action, low, high));
  }
}

}  // namespace rollq
