#include "lib/rollout/sampler.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/batch/rows.h"
#include "lib/core/clock.h"
#include "lib/core/error.h"
#include "lib/core/log.h"
#include "lib/core/wire.h"
#include "lib/rollout/gradient_report.h"
#include "lib/rollout/task_setup.h"
#include "lib/rollout/timed_stepper.h"

namespace rollq {
namespace {

/// As many as row::kEpisode has room for.
constexpr std::int64_t kMaxJobEnvs = (std::int64_t{1} << (63 - row::kEpisodeCountBits)) - 1;
constexpr std::int64_t kMaxLaneEnvs = 1 << 20;
constexpr std::size_t kMaxFragmentBytes = std::size_t{900} << 20;

/// `is_too_large` is asked after each step.
template <class AnyLane, class IsTooLarge>
void play_fragment(AnyLane& lane, const wire::RolloutT& request, TimedStepper& stepper,
                   const OnStep& on_step, const IsTooLarge& is_too_large) {
  for (int step = 1; request.complete_episodes ? lane.playing() : step <= request.steps; ++step) {
    stepper.step(lane, request.complete_episodes && step >= request.steps);
    if (is_too_large()) {
      throw Error(fmt::format(
          "a lane's complete episodes are past the limit of {} steps or {} MiB; lower "
          "env.params.max_episode_steps, raise rollout.lanes, or set rollout.batch_mode = "
          "\"truncate_episodes\"",
          kMaxFragmentRows, kMaxFragmentBytes >> 20));
    }
    if (on_step) on_step();
  }
}

Columns state_in(const wire::RolloutT& request) {
  return request.lane_state.empty() ? Columns() : decode_columns(request.lane_state);
}

/// `rows` has a set for each player that trains.
void write_rows(const std::vector<Columns>& rows, const wire::RolloutT& request,
                wire::FragmentT& fragment) {
  const bool is_wanted = !request.learning || request.learning->keeps_rows;
  for (std::size_t set = 0; set < rows.size(); ++set) {
    Bytes& encoded =
        set == 0 ? fragment.rows : fragment.other_rows.emplace_back(boxed(wire::RowSetT()))->rows;
    if (rows[set].empty() || !is_wanted) continue;
    // A greedy action was certain, whatever chance the policy would have given it.
    Column log_probs = rows[set].at(row::kLogProb);
    if (request.greedy) std::ranges::fill(log_probs.as<float>(), 0.0F);
    encoded = encode_columns(rows[set]);
  }
}

void write_gradients(const std::vector<Columns>& rows, const wire::RolloutT& request,
                     const SamplingTools& tools, wire::FragmentT& fragment) {
  if (!request.learning) return;
  const Time start = Clock::now();
  const double start_cpu = thread_cpu_seconds();
  for (const Columns& own : rows) {
    Bytes& encoded = fragment.gradients.emplace_back(boxed(wire::RowSetT()))->rows;
    if (own.empty()) continue;
    const std::int32_t player = own.get<std::int32_t>(row::kPolicy).front();
    const auto blob = static_cast<std::size_t>(
        request.policy_mapping ? request.policy_mapping->players[player]->blob : 0);
    const Policy& policy = *tools.policies[blob].policy;
    if (!policy.with_critic || !tools.trainer_of) {
      throw FormatError("damaged task: it asks for the gradient of a policy that has no critic");
    }
    encoded =
        encode_columns(gradient_report(own, policy, *request.learning, tools.trainer_of(blob)));
  }
  fragment.inference_seconds += seconds_since(start);
  add_usage(fragment.usage, {.inference_cpu = thread_cpu_seconds() - start_cpu});
}

void write_platform(const Platform& platform, wire::FragmentT& fragment) {
  for (const auto& [name, kind] : platform) {
    fragment.platform_names.push_back(name);
    fragment.platform_kinds.push_back(kind);
  }
}

wire::FragmentT plain_rollout(const wire::RolloutT& request, const LanePlace& place,
                              EnvGroup& group, const SamplingTools& tools) {
  const auto [policy, actor] = tools.policies.front();
  TimedStepper stepper(place.envs, request.greedy);
  Recorder recorder(group.spec().seats.front(), place.envs,
                    place.envs * static_cast<std::size_t>(request.steps));
  Lane lane(group, place, *policy, *actor, &recorder);
  lane.start(state_in(request));
  play_fragment(lane, request, stepper, tools.on_step,
                [&] { return recorder.size() > std::size_t{kMaxFragmentRows}; });
  lane.cut();

  wire::FragmentT fragment;
  stepper.report(fragment);
  const std::vector<Columns> rows{recorder.rows()};
  write_rows(rows, request, fragment);
  write_gradients(rows, request, tools, fragment);
  fragment.steps = static_cast<std::int64_t>(recorder.size());
  fragment.lane_state = encode_columns(lane.save());
  fragment.episode_returns = lane.finished().returns;
  fragment.episode_lengths = lane.finished().lengths;
  return fragment;
}

LiveGroup live_group_for(const wire::RolloutT& request, const LanePlace& place,
                         const SamplingTools& tools) {
  // Built-in environments step so fast that a second pass would cost more than it hides.
  const bool has_halves = request.env->kind != wire::EnvKind::builtin && tools.double_buffering;
  const std::size_t second_half = has_halves ? place.envs / 2 : 0;
  LiveGroup live(group_for(*request.env, place, tools, second_half), place.envs);
  live.second_half = second_half;
  return live;
}

/// One rollout of a GeneralLane.
class GeneralRollout {
 public:
  GeneralRollout(const wire::RolloutT& request, const LanePlace& place, const SamplingTools& tools,
                 LiveGroup& live)
      : request_(request),
        place_(place),
        tools_(tools),
        live_(live),
        state_(state_in(request)),
        marks_(LaneMarks::of(state_, place.envs)) {}

  /// Brings a pinned lane's environments from `reached`, which is empty for new ones, to the state
  /// of the request. Returns false if they are not there.
  bool rebuild_from(const Bytes& reached, const LaneHistory& history) {
    if (const std::string why = why_no_rebuild(live_.group->spec(), marks_, history);
        !why.empty()) {
      if (GeneralLane::has_episodes(state_)) {
        fragment_.irreproducible = fmt::format(
            "a lane moved, and its episodes were truncated in place of being rebuilt: {}", why);
      }
      return false;
    }
    const Time start = Clock::now();
    const Columns earlier = reached.empty() ? Columns() : decode_columns(reached);
    try {
      fragment_.irreproducible = rebuild(live_, place_, *marks_, history,
                                         LaneMarks::of(earlier, place_.envs), tools_.on_rebuild);
    } catch (const UnavailableError&) {
      throw;
    } catch (const Error& error) {
      const bool is_fault = dynamic_cast<const EnvFault*>(&error) != nullptr;
      if (is_fault && !tools_.context.survives_faults) throw;
      fragment_.irreproducible = fmt::format("a rebuild of its episodes failed: {}", error.what());
      // The old hosts go first, since the new ones take their numbers.
      live_.group.reset();
      live_ = live_group_for(request_, place_, tools_);
    }
    fragment_.rebuild_seconds = seconds_since(start);
    return fragment_.irreproducible.empty();
  }

  /// `parts` is the size of the lane's history, and `start` when the task began.
  wire::FragmentT play(bool is_as_saved, std::int64_t parts, Time start) {
    EnvGroup& group = *live_.group;
    const PolicyMapping mapping(request_.policy_mapping.get(), group.spec());
    const Normalizers normalizers = normalizers_of_task(mapping, tools_.policies);
    group.set_params(request_.env->params);
    group.set_normalizers(normalizers);
    std::optional<HistoryWriter> history;
    if (request_.pinned && keeps_history(group.spec())) {
      history.emplace(marks_.value_or(LaneMarks(place_.envs)));
    }
    EpisodeStats scores;
    GeneralLane lane(live_, place_, mapping, tools_.policies, scores,
                     request_.recorded ? Keeping::rows_for_log : Keeping::rows);
    lane.start(state_, is_as_saved, history ? &*history : nullptr);
    const double set_up = seconds_since(start);
    TimedStepper stepper(place_.envs, request_.greedy);
    play_fragment(lane, request_, stepper, tools_.on_step, [&] {
      return scores.steps > kMaxFragmentRows || lane.recorded_bytes() > kMaxFragmentBytes;
    });
    stepper.report(fragment_);
    fragment_.env_seconds += set_up;
    fragment_.start_seconds = set_up - fragment_.rebuild_seconds;

    const std::vector<Columns> rows = lane.take_rows();
    write_rows(rows, request_, fragment_);
    write_gradients(rows, request_, tools_, fragment_);
    Columns next = lane.save();
    if (history) history->finish(request_, normalizers, parts, fragment_, next);
    fragment_.lane_state = encode_columns(next);
    fragment_.moments = wire_normalizers(group.take_moments());
    scores.write_to(fragment_);
    write_platform(group.platform(), fragment_);
    const std::string fault = group.take_fault();
    if (fragment_.irreproducible.empty() && (!fault.empty() || scores.interrupted_episodes > 0)) {
      fragment_.irreproducible = "an episode was interrupted";
      if (!fault.empty()) fragment_.irreproducible += ": " + first_and_last_line(fault);
    }
    if (fragment_.irreproducible.empty()) fragment_.irreproducible = lane.irreproducible();
    return std::move(fragment_);
  }

 private:
  const wire::RolloutT& request_;
  LanePlace place_;
  const SamplingTools& tools_;
  LiveGroup& live_;
  Columns state_;
  std::optional<LaneMarks> marks_;
  wire::FragmentT fragment_;
};

wire::FragmentT any_rollout(const wire::RolloutT& request, const SamplingTools& tools,
                            KeptLane& kept, double& hosts_cpu) {
  const Time start = Clock::now();
  require_range("envs", request.envs, 1, kMaxLaneEnvs);
  require_range("first_env", request.first_env, 0, kMaxJobEnvs - request.envs);
  require_range("steps", request.steps, 1, kMaxFragmentRows / request.envs);
  const bool hosted = is_hosted_request(request, tools);
  const LanePlace place{request.seed, request.first_env, static_cast<std::size_t>(request.envs)};
  const bool follows_on = kept.state.saved == request.lane_state;
  const bool is_new = request.lane_state.empty();
  if (request.pinned && !follows_on && !is_new && !request.has_history) {
    throw UnavailableError(kLaneIsNotHere);
  }
  std::optional<LiveGroup> live = std::exchange(kept.live, std::nullopt);
  const bool is_kept = live && live->output.restarted.size() == place.envs;
  if (!is_kept) {
    live.emplace(live_group_for(request, place, tools));
    if (is_plain(request, live->group->spec(), tools)) {
      return plain_rollout(request, place, *live->group, tools);
    }
  } else if (hosted) {
    EnvFactory::renew(*live->group, tools.context);
  }
  LaneHistory sent(request.history, request.history_sizes);
  LaneHistory& history = follows_on ? kept.state.history : sent;
  GeneralRollout rollout(request, place, tools, *live);
  bool is_as_saved = is_kept && follows_on;
  if (request.pinned && !is_as_saved && !is_new) {
    is_as_saved = rollout.rebuild_from(is_kept ? kept.state.saved : Bytes(), history);
  }
  wire::FragmentT fragment = rollout.play(is_as_saved, history.size(), start);
  if (hosted) hosts_cpu = EnvFactory::take_cpu_seconds(*live->group);
  history.extend(fragment.history_part, fragment.history_needed);
  kept = {std::move(live), {fragment.lane_state, std::move(history)}};
  return fragment;
}

}  // namespace

wire::FragmentT run_rollout(const wire::RolloutT& request, const SamplingTools& tools,
                            KeptLane* kept) {
  const auto device_seconds = [&] { return tools.device_seconds ? tools.device_seconds() : 0; };
  const double start_cpu = thread_cpu_seconds();
  const double start_device = device_seconds();
  double hosts_cpu = 0;
  KeptLane dropped;
  wire::FragmentT fragment =
      any_rollout(request, tools, kept != nullptr ? *kept : dropped, hosts_cpu);
  write_platform(tools.platform, fragment);
  const double playing = fragment.usage.environment_cpu() + fragment.usage.inference_cpu();
  add_usage(fragment.usage, {.environment_cpu = hosts_cpu,
                             .transfer_cpu = thread_cpu_seconds() - start_cpu - playing,
                             .inference_device = device_seconds() - start_device});
  return fragment;
}

wire::FragmentT run_rollout(const wire::RolloutT& request, const Policy& policy, Actor& actor,
                            const OnStep& on_step) {
  const LoadedPolicy loaded{&policy, &actor};
  return run_rollout(request, {{&loaded, 1}, on_step});
}

}  // namespace rollq
