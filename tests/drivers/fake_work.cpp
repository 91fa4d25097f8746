#include "tests/drivers/fake_work.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "lib/batch/rows.h"
#include "lib/broker/placement.h"
#include "lib/core/wire.h"
#include "producer/drivers/sampling_requests.h"
#include "schema/fragment_generated.h"

namespace rollq {
namespace {

std::uint64_t mixed(std::uint64_t digest, ByteView bytes) {
  return digest * 1'000'003 + std::hash<std::string_view>()(text_of(bytes));
}

Bytes digest_bytes(std::uint64_t digest) {
  const std::string digits = std::to_string(digest);
  return {digits.begin(), digits.end()};
}

Columns fake_rows(std::int64_t count, float reward) {
  Columns rows;
  rows.add<float>(row::kObservation, {count, 4});
  rows.add<std::int32_t>(row::kAction, {count});
  rows.add<float>(row::kLogProb, {count});
  rows.add<float>(row::kReward, {count}).front() = reward;
  rows.add<std::int64_t>(row::kEpisode, {count});
  rows.add<std::int32_t>(row::kAgent, {count});
  rows.add<std::int32_t>(row::kPolicy, {count});
  rows.add<std::uint8_t>(row::kTerminated, {count}).back() = 1;
  rows.add<std::uint8_t>(row::kTruncated, {count});
  rows.add<std::uint8_t>(row::kCut, {count});
  rows.add<float>(row::kFinalObservation, {0, 4});
  return rows;
}

/// What a fake lane's state holds.
struct FakeLane {
  std::uint64_t digest = 0;
  std::int64_t turns = 0;
  /// The parts of the episode under way, and their digest.
  std::int64_t parts = 0;
  std::uint64_t parts_digest = 0;

  static FakeLane of(const Bytes& state) {
    FakeLane lane;
    if (!state.empty()) std::memcpy(static_cast<void*>(&lane), state.data(), sizeof lane);
    return lane;
  }
  Bytes state() const {
    const auto bytes = std::bit_cast<std::array<std::uint8_t, sizeof(FakeLane)>>(*this);
    return {bytes.begin(), bytes.end()};
  }
};

bool brings_its_history(const wire::RolloutT& request) {
  const LaneHistory history(request.history, request.history_sizes);
  std::uint64_t digest = 0;
  for (std::int64_t at = 0; at < history.size(); ++at) digest = mixed(digest, history.part(at));
  return digest == FakeLane::of(request.lane_state).parts_digest;
}

wire::FragmentT fragment_for(const TaskOrder& task) {
  const Blob& policy = *task.blobs.at(0);
  wire::FragmentT fragment;
  if (task.kind == capability::kEvaluation) {
    const auto episodes =
        static_cast<std::size_t>(verified<wire::Evaluation>(task.payload).episodes());
    fragment.episode_returns.assign(episodes, fake_return(policy));
    fragment.episode_lengths.assign(episodes, 1);
    return fragment;
  }
  auto request = decode<wire::RolloutT>(task.payload);
  request.has_history = false;
  request.history = {};
  request.history_sizes = {};
  const std::uint64_t digest = mixed(mixed(0, policy.content), encode(request));
  fragment.rows = encode_columns(
      fake_rows(request.envs * request.steps, static_cast<float>(digest % 1'000'000)));
  fragment.episode_returns = {static_cast<double>(digest % 999'983)};
  fragment.episode_lengths = {1};
  FakeLane lane = FakeLane::of(request.lane_state);
  lane.digest = digest;
  ++lane.turns;
  if (request.pinned) {
    if (lane.parts >= time_limit_in(request.env->params)) lane.parts = lane.parts_digest = 0;
    fragment.history_part = digest_bytes(digest);
    fragment.history_needed = ++lane.parts;
    lane.parts_digest = mixed(lane.parts_digest, fragment.history_part);
  }
  fragment.lane_state = lane.state();
  return fragment;
}

}  // namespace

std::optional<std::int64_t> turns_to_rebuild(const TaskOrder& task, const KeptStates& kept) {
  if (task.kind != capability::kRollout) return 0;
  const auto request = decode<wire::RolloutT>(task.payload);
  const auto own = kept.find(request.first_env);
  const FakeLane wanted = FakeLane::of(request.lane_state);
  const FakeLane reached = own == kept.end() ? FakeLane() : FakeLane::of(own->second);
  // A task that comes again gets the same answer.
  if (!request.pinned || reached.turns >= wanted.turns) return 0;
  if (!request.has_history) return std::nullopt;
  return std::min(wanted.parts, wanted.turns - reached.turns);
}

Bytes fake_fragment(const TaskOrder& task, KeptStates& kept, double rebuild_seconds) {
  wire::FragmentT fragment = fragment_for(task);
  if (task.kind != capability::kRollout) return encode(std::move(fragment));
  const auto request = decode<wire::RolloutT>(task.payload);
  if (!request.pinned) return encode(std::move(fragment));
  if (request.has_history && !brings_its_history(request)) fragment.episode_returns.front() = -1;
  fragment.rebuild_seconds = rebuild_seconds;
  Bytes& own = kept[request.first_env];
  if (FakeLane::of(own).turns < FakeLane::of(fragment.lane_state).turns) own = fragment.lane_state;
  return encode(std::move(fragment));
}

Bytes damaged_fragment(const TaskOrder& task, RandomStream& random) {
  wire::FragmentT fragment = fragment_for(task);
  switch (random.below(task.kind == capability::kEvaluation ? 3 : 5)) {
    case 0: {
      Bytes whole = encode(fragment);
      whole.resize(whole.size() / 4);
      return whole;
    }
    case 1:
      fragment.episode_returns.front() = NAN;
      break;
    case 2:
      fragment.episode_lengths.clear();
      break;
    case 3:
      fragment.rows = encode_columns(fake_rows(1000, 0));
      break;
    default:
      fragment.rows = encode_columns(
          fake_rows(std::ssize(decode_columns(fragment.rows).get<float>(row::kReward)), INFINITY));
  }
  return encode(fragment);
}

SharedBlob fake_update(const SharedBlob& policy, const Batch& batch) {
  std::uint64_t digest = mixed(0, policy->content);
  for (const auto& [name, column] : batch.rows.at(0)) digest = mixed(digest, column.bytes());
  digest = mixed(digest, Column::of(batch.episodes.returns).bytes());
  for (const LaneState& state : batch.lane_states) digest = mixed(digest, state.saved);
  return make_blob(digest_bytes(digest));
}

SharedBlob first_fake_policy() { return make_blob(digest_bytes(0)); }

double fake_return(const Blob& policy) {
  return static_cast<double>(mixed(0, policy.content) % 1'000'000);
}

std::vector<SharedBlob> policies_by_definition(const JobSettings& job, int updates) {
  const int lag = job.rollout.lag;
  std::vector<SharedBlob> policies{first_fake_policy()};
  std::vector<Batch> batches;
  for (int number = 0; number < updates; ++number) {
    Batch batch;
    std::vector<Columns> parts;
    for (int lane = 0; lane < job.rollout.lanes; ++lane) {
      const Bytes state =
          number > lag ? batches[number - lag - 1].lane_states[lane].saved : Bytes();
      const wire::FragmentT fragment =
          fragment_for({.kind = capability::kRollout,
                        .blobs = {policies[std::max(number - lag, 0)]},
                        .payload = encode(rollout_request(job, number, lane, state))});
      parts.push_back(decode_columns(fragment.rows));
      batch.episodes.returns.push_back(fragment.episode_returns.front());
      batch.lane_states.push_back({fragment.lane_state});
    }
    batch.rows = {concatenate(parts)};
    policies.push_back(fake_update(policies.back(), batch));
    batches.push_back(std::move(batch));
  }
  return policies;
}

}  // namespace rollq
