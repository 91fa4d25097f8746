#include "tests/drivers/fake_work.h"

#include <cmath>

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
  const auto& request = verified<wire::Rollout>(task.payload);
  const std::uint64_t digest = mixed(mixed(0, policy.content), task.payload);
  fragment.rows = encode_columns(
      fake_rows(request.envs() * request.steps(), static_cast<float>(digest % 1'000'000)));
  fragment.episode_returns = {static_cast<double>(digest % 999'983)};
  fragment.episode_lengths = {1};
  fragment.lane_state = digest_bytes(digest);
  return fragment;
}

}  // namespace

Bytes fake_fragment(const TaskOrder& task, KeptStates& kept) {
  wire::FragmentT fragment = fragment_for(task);
  if (task.kind != capability::kRollout) return encode(std::move(fragment));
  const auto request = decode<wire::RolloutT>(task.payload);
  if (!request.pinned) return encode(std::move(fragment));
  auto& [state, has_moved] = kept[request.first_env];
  if (state != fragment.lane_state) has_moved = state != request.lane_state;
  state = fragment.lane_state;
  fragment.moved_episodes = has_moved ? 1 : 0;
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
  for (const Bytes& state : batch.lane_states) digest = mixed(digest, state);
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
      const Bytes state = number > lag ? batches[number - lag - 1].lane_states[lane] : Bytes();
      const wire::FragmentT fragment =
          fragment_for({.kind = capability::kRollout,
                        .blobs = {policies[std::max(number - lag, 0)]},
                        .payload = encode(rollout_request(job, number, lane, state))});
      parts.push_back(decode_columns(fragment.rows));
      batch.episodes.returns.push_back(fragment.episode_returns.front());
      batch.lane_states.push_back(fragment.lane_state);
    }
    batch.rows = {concatenate(parts)};
    policies.push_back(fake_update(policies.back(), batch));
    batches.push_back(std::move(batch));
  }
  return policies;
}

}  // namespace rollq
