// A replay that starts with logged episodes.
#include <map>

#include "lib/algorithms/algorithm.h"
#include "lib/batch/replay.h"
#include "lib/batch/rows.h"
#include "lib/model/staged.h"
#include "tests/algorithms/configured.h"
#include "tests/batch/made_rows.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// Each reward is its observation. The log ends before episode 7 does.
Columns logged_rows() {
  return made_rows({{7, {{1, 1}, {2, 2}, {3, 3}}, SegmentEnd::cut, 4},
                    {8, {{5, 5}, {6, 6}}, SegmentEnd::terminated}});
}

/// By observation: the reward, the discount, and the later observation if that counts.
std::map<float, std::vector<float>> all_transitions(Replay& replay) {
  const Transitions& drawn = replay.draw({}, 0);
  const auto seen = drawn.staged.get<float>(staged::kObservation);
  std::map<float, std::vector<float>> found;
  for (std::size_t i = 0; i < drawn.size(); ++i) {
    const float later = drawn.discounts[i] > 0 ? seen[drawn.size() + i] : 0;
    found[seen[i]] = {drawn.rewards[i], drawn.discounts[i], later};
  }
  return found;
}

TEST_CASE("logged episodes give n-step transitions, and no sampled episode continues one") {
  JobSettings job = job_defaults("dqn");
  job.train.gamma = 0.5;
  const ReplaySettings settings{.learning_starts = 6, .ratio = 1, .minibatch = 64, .n_step = 2};
  Replay replay(job, settings, small_seat());
  replay.prefill(logged_rows());
  const Columns sampled = made_rows({{7, {{10, 10}, {20, 20}}, SegmentEnd::terminated}});
  Replay resumed(job, settings, small_seat());
  resumed.load(replay.save());

  for (Replay* one : {&replay, &resumed}) {
    // Five logged rows and two sampled ones are one past learning_starts.
    CHECK(one->add(sampled) == 1);
    CHECK(all_transitions(*one) == std::map<float, std::vector<float>>{{1, {2, 0.25, 3}},
                                                                       {2, {3.5, 0.25, 4}},
                                                                       {3, {3, 0.5, 4}},
                                                                       {5, {8, 0, 0}},
                                                                       {6, {6, 0, 0}},
                                                                       {10, {20, 0, 0}},
                                                                       {20, {20, 0, 0}}});
  }

  Replay eager(job, {.learning_starts = 0, .ratio = 1}, small_seat());
  eager.prefill(logged_rows());
  CHECK(eager.add(sampled) == 2);
}

TEST_CASE("logged actions enter replay within their bounds, and observations enter the filter") {
  const Seat seat{"agent", small_seat().observation, FlatSpace::box({-2}, {2})};
  Columns rows = logged_rows();
  rows.set(row::kAction, Column::of(std::vector{-3.0F, -0.5F, 0.25F, 1.0F, 1.5F}, {5, 1}));
  JobSettings job = job_defaults(GENERATE("sac", "td3"));
  job.model.hidden = {4};
  job.model.observation_filter = FilterKind::mean_std;
  const auto algorithm = make_algorithm(job, seat, {Backend::fused});
  algorithm->prefill(rows);

  const SavedReplay saved = algorithm->replay()->save();
  const auto actions = saved.batches.at(0)->get<float>(row::kAction);
  // The fourth entry is the observation that follows the cut.
  CHECK(std::vector(actions.begin(), actions.end()) == std::vector<float>{-1, -0.5, 0.25, 0, 1, 1});
  CHECK(rows.get<float>(row::kAction)[0] == -3);
  CHECK(algorithm->policy().filter.mean == std::vector{3.4F});
}

}  // namespace
}  // namespace rollq
