#include "lib/core/normalizers.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/core/error.h"
#include "schema/common_generated.h"

namespace rollq {

Moments Normalizer::applied() const {
  std::vector<double> squares = moments.squares();
  std::ranges::replace(squares, 0.0, static_cast<double>(moments.count()));
  return {moments.count(), moments.means(), std::move(squares)};
}

const Normalizer* find_normalizer(const Normalizers& all, const std::string& name) {
  const auto found = std::ranges::find(all, name, &Normalizer::name);
  return found == all.end() ? nullptr : &*found;
}

bool normalizes_observations(const Normalizers& all) {
  return !std::ranges::all_of(all, &Normalizer::of_rewards);
}

void merge_normalizers(Normalizers& all, const Normalizers& more) {
  for (const Normalizer& one : more) {
    const auto same = std::ranges::find(all, one.name, &Normalizer::name);
    if (same == all.end()) {
      all.push_back(one);
    } else if (same->moments.width() == one.moments.width()) {
      same->moments.add(one.moments);
    } else {
      throw FormatError(fmt::format("the environment's {:.80} had {} numbers, and now has {}",
                                    one.name, same->moments.width(), one.moments.width()));
    }
  }
}

void require_normalizers(const Normalizers& of_policy, const Normalizers& of_env) {
  for (const Normalizer& needed : of_policy) {
    if (needed.of_rewards) continue;
    const Normalizer* present = find_normalizer(of_env, needed.name);
    if (present != nullptr && present->moments.width() == needed.moments.width()) continue;
    throw InputError(fmt::format(
        "the policy learnt from observations that a wrapper had normalised ({:.80}, of {} "
        "numbers), and this environment has no such wrapper; wrap it as it was in training",
        needed.name, needed.moments.width()));
  }
}

WireNormalizers wire_normalizers(const Normalizers& all) {
  WireNormalizers sent;
  for (const Normalizer& one : all) {
    wire::NormalizerT& own = *sent.emplace_back(std::make_unique<wire::NormalizerT>());
    own.name = one.name;
    own.of_rewards = one.of_rewards;
    own.epsilon = one.epsilon;
    own.count = one.moments.count();
    own.means = one.moments.means();
    own.squares = one.moments.squares();
    own.input_limit = one.input_limit;
  }
  return sent;
}

Normalizers normalizers_from(const WireNormalizers& sent) {
  Normalizers all;
  for (const auto& one : sent) {
    try {
      if (!std::isfinite(one->epsilon) || one->epsilon < 0 || !(one->input_limit >= 0)) {
        throw FormatError("its epsilon or its limit is negative or not finite");
      }
      all.push_back({one->name, one->of_rewards, one->epsilon,
                     Moments(one->count, one->means, one->squares), one->input_limit});
    } catch (const FormatError& error) {
      throw FormatError(fmt::format("in the normalizer {:.80}, {}", one->name, error.what()));
    }
  }
  return all;
}

}  // namespace rollq
