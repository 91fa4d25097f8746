// What a user's file does to an update, against the same update without it.
#include "lib/algorithms/algorithm.h"
#include "lib/backends/backend.h"
#include "lib/jobfile/job_file.h"
#include "tests/batch/made_rows.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// After two updates on rows of every ending, whose rewards are multiplied by `factor`.
std::vector<float> weights_learnt(const std::string& algorithm, const std::string& file,
                                  float factor = 1) {
  JobSettings job = parse_job("env.id = \"CartPole-v1\"\nmodel.hidden = [4]\nstop.updates = 1\n",
                              "job", std::array{"algorithm=" + algorithm});
  if (!file.empty()) {
    job.train.loss = "loss.py";
    job.scripts.set(job.train.loss, Column::of(bytes_of(file)));
  }
  const auto learner = make_algorithm(job, small_seat(), {.backend = Backend::torch});
  const Columns rows =
      made_rows({{0, {{0.2F, factor, 1}, {0.4F, 2 * factor}}, SegmentEnd::truncated, 2},
                 {1, {{0.6F, 3 * factor}, {-0.8F, 4 * factor, 1}}, SegmentEnd::terminated},
                 {2, {{1, 5 * factor}}, SegmentEnd::cut, -1}});
  for (int update = 0; update < 2; ++update) learner->update(rows, 0);
  std::vector<float> all;
  for (const auto& [name, column] : learner->weights()) {
    std::ranges::copy(column.as<float>(), std::back_inserter(all));
  }
  return all;
}

std::string postprocess_returning(const std::string& members) {
  return "def postprocess(episode):\n  return {" + members + "}\n";
}

TEST_CASE("a reward from postprocess is learnt from as if the environment had given it") {
  if (!torch_installed()) return;
  const std::string algorithm = GENERATE("pg", "ppo", "impala");
  CAPTURE(algorithm);
  const auto negated =
      weights_learnt(algorithm, postprocess_returning("'reward': -episode['reward']"));
  const std::string unchanged = postprocess_returning("'reward': episode['reward']");
  CHECK(negated == weights_learnt(algorithm, unchanged, -1));
  // Without a postprocess the advantages are summed in tensors, which round otherwise.
  const auto plain = weights_learnt(algorithm, "", -1);
  for (std::size_t i = 0; i < plain.size(); ++i) CHECK(negated[i] == Approx(plain[i]).margin(1e-6));
  CHECK(negated != weights_learnt(algorithm, unchanged));
}

TEST_CASE("an advantage from postprocess stands, and the value target follows its reward") {
  if (!torch_installed()) return;
  const std::string advantage = "'advantage': episode['observation'][:, 0]";
  CHECK(
      weights_learnt("ppo", postprocess_returning(advantage + ", 'reward': -episode['reward']")) ==
      weights_learnt("ppo", postprocess_returning(advantage), -1));
}

TEST_CASE("a result of postprocess that no loss reads is refused") {
  if (!torch_installed()) return;
  for (const std::string name : {"rewards", "bonus", "terminated", "value_target"}) {
    CHECK_THROWS_WITH(
        weights_learnt("pg", postprocess_returning("'" + name + "': -episode['reward']")),
        says("'" + name + "', which nothing would learn from"));
  }
  CHECK_NOTHROW(weights_learnt(
      "pg", postprocess_returning("'returns': -episode['reward'], 'reward': -episode['reward']")));
}

TEST_CASE("no gradient flows through a function that is marked no_grad") {
  if (!torch_installed()) return;
  const auto learnt_with = [](const std::string& decorator, const std::string& ending) {
    return weights_learnt("ppo", decorator + "\ndef baseline(value, scale: float = 2.0):\n" +
                                     "  return (value * scale)" + ending + R"(
def loss(batch, out):
  return (out["log_prob"] * (baseline(out["value"]) - batch["reward"])).mean()
)");
  };
  CHECK(learnt_with("@torch.no_grad()", "") == learnt_with("", ".detach()"));
  CHECK(learnt_with("@torch.no_grad()", "") != learnt_with("@torch.jit.script", ""));
}

}  // namespace
}  // namespace rollq
