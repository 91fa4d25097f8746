// With `graphs`, a CPU works out advantages as a GPU does: in tensors, with no wait.
#include "learner/algorithms/algorithm.h"
#include "lib/backend/backend.h"
#include "lib/core/error.h"
#include "lib/job/job_file.h"
#include "lib/rollout/rows.h"
#include "tests/algorithms/made_rows.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// With every ending, and a segment of one row, after another policy than the learner's.
Columns mixed_rows(std::uint64_t seed, const ModelSpec& model) {
  RandomStream random(seed);
  const auto normal = [&] { return static_cast<float>(random.normal()); };
  constexpr std::array kEndings{SegmentEnd::terminated, SegmentEnd::truncated, SegmentEnd::cut};
  std::vector<MadeSegment> segments;
  std::int64_t sequences = 0;
  for (const int length : {5, 1, 33, 16, 2, 9}) {
    MadeSegment segment{std::ssize(segments), {}, kEndings[segments.size() % 3], normal()};
    while (std::ssize(segment.steps) < length) {
      segment.steps.push_back({normal(), normal(), static_cast<std::int32_t>(random.below(2)),
                               static_cast<float>(random.uniform(0.2, 0.8))});
    }
    segments.push_back(segment);
    if (model.memory != Memory::none) sequences += (length - 1) / model.sequence + 1;
  }
  Columns rows = made_rows(segments);
  if (sequences == 0) return rows;
  std::ranges::generate(rows.add<float>(row::kMemory, {sequences, model.memory_size()}), normal);
  return rows;
}

/// The first GPU if it can be used, and else the CPU.
int best_device() {
  try {
    make_actor({.inputs = 1, .outputs = 1}, {.backend = Backend::torch, .gpu = 0});
    return 0;
  } catch (const Error& error) {
    WARN("the GPU is skipped: " << error.what());
    return -1;
  }
}

}  // namespace

TEST_CASE("an update on a device waits once, and learns what the host's formulas teach", "[gpu]") {
  if (!torch_installed()) return;
  static const int kDevice = best_device();
  using Keys = std::vector<std::string>;
  const Keys keys =
      GENERATE(Keys{"algorithm=ppo", "train.epochs=2"}, Keys{"algorithm=ppo", "rollout.lag=0"},
               Keys{"algorithm=ppo", "model.memory=gru", "model.sequence=4", "train.epochs=2"},
               Keys{"algorithm=impala", "train.gae_lambda=0.9", "train.max_ratio=1.5"},
               Keys{"algorithm=pg"});
  CAPTURE(keys);
  const JobSettings job =
      parse_job("env.id = \"CartPole-v1\"\nmodel.hidden = [8]\nstop.updates = 1\n", "job", keys);
  const int replicas = GENERATE(1, 2);
  const auto plain = make_algorithm(job, small_seat(), {.backend = Backend::torch});
  const auto as_on_gpu = make_algorithm(job, small_seat(),
                                        {.backend = Backend::torch,
                                         .gpu = replicas == 1 ? kDevice : -1,
                                         .replicas = replicas,
                                         .graphs = true});
  for (const std::uint64_t seed : {1, 2}) {
    const Columns rows = mixed_rows(seed, plain->policy().model);
    const Metrics expected = plain->update(rows, 0);
    const std::int64_t waits = device_use().waits;
    const Metrics found = as_on_gpu->update(rows, 0);
    as_on_gpu->policy();
    CHECK(device_use().waits == waits + 1);
    REQUIRE(found.size() == expected.size());
    for (const auto& [name, value] : expected) {
      CAPTURE(name);
      CHECK(found.at(name) == Approx(value).epsilon(1e-4).margin(1e-5));
    }
  }
}

}  // namespace rollq
