#include "lib/rollout/rebuild.h"

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/hosted/random_play.h"
#include "schema/history_part_generated.h"

namespace rollq {
namespace {

std::int64_t first_part_of(const LaneMarks& marks) {
  const auto part = [](const EnvMarks& env) { return env.repeated.part; };
  return part(std::ranges::min(marks.envs, {}, part));
}

bool is_same_episode(const EpisodeMark& one, const EpisodeMark& other) {
  return one.episode == other.episode && one.part == other.part && one.offset == other.offset;
}

/// Whether a group that has played up to `reached` needs only the parts since.
bool can_catch_up(const EnvSpec& spec, const LaneMarks& reached, const LaneMarks& wanted) {
  if (reached.parts <= first_part_of(wanted) || reached.parts >= wanted.parts) return false;
  for (std::size_t env = 0; env < wanted.envs.size(); ++env) {
    const EpisodeMark& mark = wanted.envs[env].repeated;
    const bool begins_later = mark.part >= reached.parts;
    if (begins_later ? !spec.resets_some : !is_same_episode(reached.envs[env].newest, mark)) {
      return false;
    }
  }
  return true;
}

/// All environments keep to the history's own time, so each step has the parameters and normalizers
/// that it had then. Each waits until its episode begins.
class Rebuild {
 public:
  Rebuild(LiveGroup& live, const LanePlace& place, const LaneMarks& wanted, LaneMarks reached)
      : group_(*live.group),
        out_(live.output),
        place_(place),
        wanted_(wanted),
        marks_(std::move(reached)),
        actions_(group_.spec(), place.envs),
        has_begun_(place.envs) {
    for (std::size_t env = 0; env < place.envs; ++env) {
      has_begun_[env] = wanted.envs[env].repeated.part < marks_.parts;
    }
    for (const Column& seat : actions_.seats) step_bytes_ += seat.bytes().size() / place.envs;
  }

  /// Returns false as soon as an environment fails.
  bool play(const wire::HistoryPartT& part, const std::function<void()>& on_step) {
    const std::vector<ByteView> actions = actions_by_env(part);
    group_.set_params(part.params);
    group_.set_normalizers(normalizers_from(part.normalizers));
    const std::int32_t longest = std::ranges::max(part.steps);
    for (std::int32_t offset = 0; offset < longest; ++offset) {
      begin_episodes(offset);
      if (!step(offset, actions)) return false;
      on_step();
    }
    begin_episodes(longest);
    ++marks_.parts;
    return true;
  }

  std::string difference() const {
    for (std::size_t env = 0; env < place_.envs; ++env) {
      const EpisodeMark& mark = wanted_.envs[env].repeated;
      if (marks_.envs[env].repeated.hash == mark.hash) continue;
      return fmt::format(
          "a rebuilt episode of instance {} differed within its {}, though it had the same seed "
          "and actions",
          place_.first_env + static_cast<std::int64_t>(env), counted(mark.steps, "step"));
    }
    return "";
  }

 private:
  std::vector<ByteView> actions_by_env(const wire::HistoryPartT& part) const {
    std::vector<ByteView> actions;
    ByteView rest = part.actions;
    for (const std::int32_t steps : part.steps) {
      if (steps < 0 || steps * step_bytes_ > rest.size()) break;
      actions.push_back(rest.first(steps * step_bytes_));
      rest = rest.subspan(actions.back().size());
    }
    if (actions.size() == place_.envs && part.steps.size() == place_.envs && rest.empty()) {
      return actions;
    }
    throw FormatError("the lane's history holds the actions of other environments");
  }

  void begin_episodes(std::int64_t offset) {
    std::vector<std::uint8_t> due(place_.envs);
    std::vector<std::uint64_t> seeds(place_.envs);
    for (std::size_t env = 0; env < place_.envs; ++env) {
      const EpisodeMark& mark = wanted_.envs[env].repeated;
      due[env] = mark.part == marks_.parts && mark.offset == offset;
      seeds[env] = episode_key(place_, Purpose::episode, mark.episode);
    }
    if (std::ranges::count(due, 1) == 0) return;
    // A host that cannot reset some has given the others their seeds here, and they have rested.
    if (std::ranges::count(has_begun_, 1) == 0) {
      group_.reset(seeds, out_);
    } else if (group_.spec().resets_some) {
      group_.reset_some(seeds, due, out_);
    }
    for (std::size_t env = 0; env < place_.envs; ++env) {
      if (due[env] == 0) continue;
      has_begun_[env] = 1;
      marks_.begin(env, wanted_.envs[env].repeated.episode, offset, out_);
    }
  }

  bool step(std::int64_t offset, const std::vector<ByteView>& actions) {
    const auto repeats = [&](std::size_t env) {
      return has_begun_[env] != 0 && offset * step_bytes_ < actions[env].size();
    };
    if (std::ranges::count(has_begun_, 1) == 0) return true;
    // A vector steps those that wait too, and their actions must be legal.
    const bool steps_all = group_.spec().is_vector;
    if (steps_all) draw_actions(group_.spec(), out_, random_, actions_);
    for (std::size_t env = 0; env < place_.envs; ++env) {
      actions_.stepping[env] = steps_all || repeats(env);
      if (!repeats(env)) continue;
      actions_.next_seeds[env] =
          episode_key(place_, Purpose::episode, marks_.envs[env].episode + 1);
      ByteView row = actions[env].subspan(offset * step_bytes_);
      for (Column& seat : actions_.seats) {
        const std::size_t width = seat.bytes().size() / place_.envs;
        std::ranges::copy(row.first(width), &seat.bytes()[env * width]);
        row = row.subspan(width);
      }
    }
    group_.step(actions_, out_);
    for (std::size_t env = 0; env < place_.envs; ++env) {
      if (out_.interrupted[env] != 0) return false;
      if (repeats(env)) marks_.step(env, offset, out_);
    }
    return true;
  }

  EnvGroup& group_;
  EnvOutput& out_;
  LanePlace place_;
  const LaneMarks& wanted_;
  LaneMarks marks_;
  EnvActions actions_;
  std::size_t step_bytes_ = 0;
  RandomStream random_;
  std::vector<std::uint8_t> has_begun_;
};

}  // namespace

std::string why_no_rebuild(const EnvSpec& spec, const std::optional<LaneMarks>& wanted,
                           const LaneHistory& history) {
  if (!keeps_history(spec)) return "it chooses the seeds of its own episodes";
  if (!wanted) return "the checkpoint has no history of their actions";
  if (first_part_of(*wanted) < wanted->parts - history.size()) {
    return "one of them is longer than the history that a lane keeps";
  }
  return "";
}

std::string rebuild(LiveGroup& live, const LanePlace& place, const LaneMarks& wanted,
                    const LaneHistory& history, const std::optional<LaneMarks>& reached,
                    const OnRebuild& on_step) {
  LaneMarks from(place.envs);
  from.parts = first_part_of(wanted);
  if (reached && can_catch_up(live.group->spec(), *reached, wanted)) from = *reached;
  const std::int64_t first = history.size() - (wanted.parts - from.parts);
  std::int64_t total = 0;
  for (std::int64_t index = first; index < history.size(); ++index) {
    const auto* steps = verified<wire::HistoryPart>(history.part(index)).steps();
    if (steps != nullptr) total += *std::max_element(steps->begin(), steps->end());
  }
  Rebuild rebuilding(live, place, wanted, std::move(from));
  std::int64_t done = 0;
  const auto count_step = [&] {
    if (on_step) on_step(++done, total);
  };
  for (std::int64_t index = first; index < history.size(); ++index) {
    if (!rebuilding.play(decode<wire::HistoryPartT>(history.part(index)), count_step)) {
      return "it failed while an episode was rebuilt from its seed and actions";
    }
  }
  return rebuilding.difference();
}

}  // namespace rollq
