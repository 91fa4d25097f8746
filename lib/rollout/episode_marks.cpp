#include "lib/rollout/episode_marks.h"

#include <cstring>

#include "lib/core/wire.h"
#include "lib/env/step_hash.h"
#include "schema/history_part_generated.h"

namespace rollq {
namespace {

const std::string kMarksColumn = "history.marks";
const std::string kTotalsColumn = "history.totals";
constexpr std::int64_t kNumbersInMarks = sizeof(EnvMarks) / sizeof(std::int64_t);

}  // namespace

std::optional<LaneMarks> LaneMarks::of(const Columns& state, std::size_t count) {
  if (state.find(kMarksColumn) == nullptr) return std::nullopt;
  LaneMarks marks(count);
  const auto numbers =
      state.get<std::int64_t>(kMarksColumn, {std::ssize(marks.envs), kNumbersInMarks});
  std::memcpy(static_cast<void*>(marks.envs.data()), numbers.data(), numbers.size_bytes());
  const auto totals = state.get<std::int64_t>(kTotalsColumn, {2});
  marks.parts = totals[0];
  marks.bytes = totals[1];
  return marks;
}

void LaneMarks::save_into(Columns& state) const {
  const auto numbers = state.add<std::int64_t>(kMarksColumn, {std::ssize(envs), kNumbersInMarks});
  std::memcpy(numbers.data(), envs.data(), numbers.size_bytes());
  state.set(kTotalsColumn, Column::of(std::array{parts, bytes}));
}

void LaneMarks::begin(std::size_t env, std::int64_t episode, std::int64_t offset,
                      const EnvOutput& out) {
  const EpisodeMark mark{episode, parts, offset, bytes, 0, hash_turn(0, out, env)};
  envs[env] = {mark, mark, episode};
}

void LaneMarks::step(std::size_t env, std::int64_t offset, const EnvOutput& out) {
  const std::int64_t episode = envs[env].episode + out.restarted[env];
  EpisodeMark stepped = envs[env].newest;
  ++stepped.steps;
  stepped.hash = hash_step(stepped.hash, out, env);
  envs[env] = {stepped, stepped, episode};
  if (out.restarted[env] == 0 || out.continued[env] != 0) return;
  begin(env, episode, offset + 1, out);
  if (out.interrupted[env] == 0) envs[env].repeated = stepped;
}

HistoryWriter::HistoryWriter(LaneMarks marks)
    : marks_(std::move(marks)), steps_(marks_.envs.size()), actions_(steps_.size()) {}

void HistoryWriter::step(std::size_t env, const EnvActions& actions, const EnvOutput& out) {
  for (const Column& seat : actions.seats) {
    const std::size_t width = seat.bytes().size() / steps_.size();
    const ByteView row = seat.bytes().subspan(env * width, width);
    actions_[env].insert(actions_[env].end(), row.begin(), row.end());
  }
  marks_.step(env, steps_[env]++, out);
}

void HistoryWriter::finish(const wire::RolloutT& request, const Normalizers& normalizers,
                           std::int64_t older, wire::FragmentT& fragment, Columns& state) {
  wire::HistoryPartT part;
  part.params = request.env->params;
  part.normalizers = wire_normalizers(normalizers);
  part.steps = steps_;
  for (const Bytes& own : actions_) part.actions.insert(part.actions.end(), own.begin(), own.end());
  fragment.history_part = encode(std::move(part));
  ++marks_.parts;
  marks_.bytes += std::ssize(fragment.history_part);
  for (const EnvMarks& env : marks_.envs) {
    // An episode past the limits holds no part back, and the one after it may again.
    for (const EpisodeMark& mark : {env.repeated, env.newest}) {
      const std::int64_t needed = marks_.parts - mark.part;
      if (mark.steps <= kMaxHistorySteps && needed <= older + 1 &&
          marks_.bytes - mark.bytes_before <= request.history_limit) {
        fragment.history_needed = std::max(fragment.history_needed, needed);
      }
    }
  }
  marks_.save_into(state);
}

}  // namespace rollq
