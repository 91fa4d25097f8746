#include "lib/study/population.h"

#include <algorithm>
#include <set>

#include "lib/algorithms/registry.h"
#include "lib/jobfile/schedules.h"

namespace rollq {
namespace {

std::set<std::string> keys_with_schedules() {
  std::set<std::string> keys;
  for (const AlgorithmChoice& algorithm : all_algorithms()) {
    JobSettings job{.algorithm = algorithm};
    job.train.critic_lr.emplace();
    for (const auto& [key, schedule] : schedules_of(job)) keys.emplace(key);
  }
  return keys;
}

double perturbed(const Parameter& parameter, double value, const PbtSettings& pbt,
                 RandomStream& random) {
  if (random.uniform() < pbt.resample) return value_at(parameter, random.uniform());
  const bool goes_up = random.below(2) == 1;
  if (parameter.is_discrete()) {
    value += goes_up ? 1 : -1;
  } else {
    value = goes_up ? value * pbt.factor : value / pbt.factor;
  }
  return std::clamp(value, parameter.low, parameter.high);
}

}  // namespace

bool can_change(const Parameter& parameter) {
  static const std::set<std::string> kKeys = keys_with_schedules();
  return !parameter.is_inner() && kKeys.contains(parameter.name) &&
         std::ranges::all_of(parameter.choices, &SettingValue::is_number);
}

std::vector<Member> next_generation(const StudySettings& study, std::int64_t generation,
                                    std::span<const Member> before,
                                    std::span<const TrialOutcome> outcomes) {
  const auto loss_of = [&](std::size_t member) {
    const double value = outcomes[member].value.value();
    return study.mode == Goal::max ? -value : value;
  };
  std::vector<std::size_t> alive;
  std::vector<std::size_t> ranked;
  for (std::size_t member = 0; member < before.size(); ++member) {
    if (outcomes[member].status == TrialStatus::done) alive.push_back(member);
    if (outcomes[member].value) ranked.push_back(member);
  }
  std::ranges::stable_sort(ranked, {}, loss_of);
  const auto share = static_cast<std::size_t>(study.pbt.quantile * ranked.size());
  const std::size_t count = std::min(std::max<std::size_t>(share, 1), ranked.size());
  // Before any episode has ended, nothing tells the members apart.
  const auto best = ranked.empty() ? std::span(alive) : std::span(ranked).first(count);
  const auto worst = std::span(ranked).last(count);

  std::vector<Member> members;
  for (std::size_t member = 0; member < before.size(); ++member) {
    RandomStream random(derive_key(study.seed, Purpose::search, generation, member + 1));
    const std::size_t other = best[random.below(best.size())];
    const bool is_replaced =
        outcomes[member].status != TrialStatus::done ||
        (std::ranges::find(worst, member) != worst.end() && loss_of(other) < loss_of(member));
    const std::size_t parent = is_replaced ? other : member;
    Point point = before[parent].point;
    for (std::size_t index = 0; is_replaced && index < point.size(); ++index) {
      if (!can_change(study.space[index]) || !is_active(study.space, point, index)) continue;
      point[index] = perturbed(study.space[index], point[index], study.pbt, random);
    }
    members.push_back({static_cast<std::int64_t>(parent), std::move(point)});
  }
  return members;
}

}  // namespace rollq
