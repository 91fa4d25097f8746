#include "lib/algorithms/algorithm.h"
#include "lib/backends/backend.h"
#include "lib/batch/rows.h"
#include "lib/jobfile/job_file.h"
#include "tests/batch/made_rows.h"
#include "tests/support/catch.h"

namespace rollq {

TEST_CASE("batches that were sent ahead teach what others do, unless a filter forbids that") {
  if (!torch_installed()) return;
  const auto made = [](const std::string& filter, const BackendChoice& backend) {
    const std::string job = "algorithm = \"ppo\"\nenv.id = \"CartPole-v1\"\nstop.updates = 1\n";
    const std::vector<std::string> overrides{"model.observation_filter=" + filter};
    return make_algorithm(parse_job(job, "job", overrides), small_seat(), backend);
  };
  const BackendChoice as_on_gpu{.backend = Backend::torch, .graphs = true};
  CHECK_FALSE(made("mean_std", as_on_gpu)->prefetch());
  CHECK_FALSE(made("none", {})->prefetch());

  const auto batch = [](float seen) {
    return made_rows(
        {{0, {{seen, 1, 0}, {-seen, 0, 1}}}, {1, {{2 * seen, 3, 1}}, SegmentEnd::cut, 5}});
  };
  const std::array batches{batch(1), batch(2), batch(3)};
  auto early = made("none", as_on_gpu);
  const auto plain = made("none", as_on_gpu);
  const auto prefetch = early->prefetch();
  for (const std::size_t sent : {0, 2}) {
    prefetch(batches[sent]);
    // Only an update that prepared them again would see this.
    Column observations = batches[sent].at(row::kObservation);
    std::ranges::fill(observations.as<float>(), 0.0F);
  }
  for (std::size_t i = 0; i < batches.size(); ++i) {
    early->update(batches[i], 0);
    plain->update(batch(static_cast<float>(i + 1)), 0);
  }
  CHECK(early->weights() == plain->weights());
  early.reset();
  prefetch(batches[0]);
}

}  // namespace rollq
