// One published version of what acts: schema/policy.fbs in memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/core/columns.h"
#include "lib/core/normalizers.h"
#include "lib/model/model_spec.h"

namespace rollq {

/// The name of a job's policy when it has only one.
inline const std::string kDefaultPolicy = "default";

/// An observation filter keeps its results within this distance of 0.
constexpr float kFilterLimit = 10;

/// A fixed normalisation of observations. With empty members it changes nothing.
struct ObservationFilter {
  std::vector<float> mean;
  std::vector<float> scale;
  /// Only a filter that with_normalizer_inside made has another, which may be infinite.
  float limit = kFilterLimit;
  /// 1 for each element that passes as it is. Empty if none does.
  std::vector<std::uint8_t> skipped;

  /// Makes it leave alone the images among the members of `input`, whose rows it is for.
  void skip_pixels(const InputSpec& input);

  /// Writes clamp((x - mean) * scale, -limit, limit) for whole rows. The spans may be the same.
  void apply(std::span<const float> raw, std::span<float> filtered) const;

  bool operator==(const ObservationFilter&) const = default;
};

struct Policy {
  std::string name = kDefaultPolicy;
  /// How many updates made it.
  std::int64_t version = 0;
  /// As acting_model gives it, unless `with_critic`.
  ModelSpec model;
  Columns weights;
  ObservationFilter filter;
  /// See ActorInput::exploration.
  float exploration = 0;
  /// The critic travels too, so that a worker can compute gradients.
  bool with_critic = false;
  /// What its environment's wrappers are set to while it acts.
  Normalizers normalizers;
};

/// For use outside its environment's wrappers. If a filter can do the work of the normalizer of its
/// observations, it takes them as they enter that one. It keeps only the normalizers of
/// observations that its caller still has to apply. Do not encode the result.
Policy with_normalizer_inside(Policy policy);

Bytes encode_policy(const Policy& policy);

/// An encoded policy in about half the bytes: its weights are rounded to IEEE half precision.
Bytes halved_policy(ByteView bytes);

/// Throws FormatError unless sizes, weights and filter all fit one another.
Policy decode_policy(ByteView bytes);

}  // namespace rollq
