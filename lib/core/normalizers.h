// The statistics of an environment's own normalising wrappers, which all its instances share.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/core/moments.h"

namespace rollq {

namespace wire {
struct NormalizerT;
}

/// schema/common.fbs explains the members.
struct Normalizer {
  std::string name;
  bool of_rewards = false;
  double epsilon = 0;
  Moments moments{0};
  float input_limit = 0;

  /// As a wrapper is to use them. An element that has been constant gets a variance of 1, since
  /// dividing by the root of epsilon would make its first change enormous.
  Moments applied() const;

  bool operator==(const Normalizer&) const = default;
};

using Normalizers = std::vector<Normalizer>;
using WireNormalizers = std::vector<std::unique_ptr<wire::NormalizerT>>;

/// Null if there is none of that name.
const Normalizer* find_normalizer(const Normalizers& all, const std::string& name);

bool normalizes_observations(const Normalizers& all);

/// Adds the moments of each of `more` to the one of its name, or appends it. Throws FormatError if
/// their widths differ.
void merge_normalizers(Normalizers& all, const Normalizers& more);

/// Throws InputError if a policy learnt under a normalizer of observations that `of_env` lacks.
void require_normalizers(const Normalizers& of_policy, const Normalizers& of_env);

WireNormalizers wire_normalizers(const Normalizers& all);

/// Throws FormatError for numbers that no samples could have given.
Normalizers normalizers_from(const WireNormalizers& sent);

}  // namespace rollq
