// SAC's keys, defaults and checks.
#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "lib/algorithms/replay_keys.h"
#include "lib/algorithms/sac/sac.h"
#include "lib/job/policies.h"

namespace rollq {
namespace {

void check_sac_spaces(const Seat& seat, const KeyChecker& check) {
  const FlatSpace& action = seat.action;
  if (action.kind != FlatSpace::Kind::box) {
    check.refuse(
        {"algorithm"},
        fmt::format(R"(SAC needs a box of continuous actions, and these are {}; use "{}")",
                    action.describe(), action.kind == FlatSpace::Kind::discrete ? "dqn" : "ppo"));
  }
  for (std::size_t i = 0; i < action.low.size(); ++i) {
    if (std::isfinite(action.low[i]) && std::isfinite(action.high[i])) continue;
    check.refuse({"algorithm"},
                 fmt::format("SAC keeps actions between their bounds, and element {} goes from {} "
                             R"(to {}; give the environment finite bounds, or use "ppo")",
                             i, action.low[i], action.high[i]));
  }
  if (seat.observation.is_image()) {
    check.refuse({"algorithm"}, R"(SAC's actor and critics are MLPs, not for images; use "ppo")");
  }
}

class SacConfig final : public AlgorithmConfig {
 public:
  void set_defaults(JobSettings& job) const override {
    job.model.hidden = {256, 256};
    job.model.activation = Activation::relu;
    job.rollout.envs = 4;
    job.rollout.steps = 16;
    job.rollout.lanes = 1;
    job.train.lr = Schedule::constant(3e-4);
    job.train.max_gradient_norm = 0;
  }

  void describe(SettingKeys& keys) override {
    describe_replay(keys, sac_.replay);
    keys.add("tau", real_field(sac_.tau, 1e-6, 1), OnResume::free,
             "The share of the way that the target critics move after each gradient step.");
    keys.add("temperature", real_field(sac_.temperature, 1e-9, 1e6), OnResume::free,
             "The weight of entropy beside the rewards; if it is tuned, the one to start from.");
    keys.add("tune_temperature", boolean_field(sac_.tune_temperature), OnResume::free,
             "Moves the temperature until the policy's entropy is `target_entropy`.");
    const auto entropy_field = [](double& nats) { return real_field(nats, -1e6, 1e6); };
    keys.add("target_entropy", optional_field(sac_.target_entropy, entropy_field), OnResume::free,
             "In nats, of actions between -1 and 1.")
        .default_note = "minus the number of elements in an action";
  }

  void check(const JobSettings& job, const KeyChecker& check) const override {
    check_replay(job, sac_.replay, check);
    const auto is_no_mlp = [](const ModelSettings& model) {
      return !model.convolutions.empty() || !model.file.empty();
    };
    if (any_model(job, is_no_mlp)) {
      check.refuse({"algorithm"},
                   "SAC's actor and critics are MLPs; remove model.convolutions and model.file, or "
                   R"(use algorithm "ppo")");
    }
  }

  void check_seat(const JobSettings& /*job*/, const Seat& seat,
                  const KeyChecker& check) const override {
    check_sac_spaces(seat, check);
    check_replay_fits(sac_.replay, seat, check);
    // This is the entropy of an even draw. The temperature would rise for ever towards more.
    const double most = static_cast<double>(seat.action.size()) * std::numbers::ln2;
    if (sac_.tune_temperature && sac_.target_entropy >= most) {
      check.refuse({"train.target_entropy"},
                   fmt::format("no policy over {} has more than {:.3f} nats; ask for less",
                               seat.action.describe(), most));
    }
  }

  ModelSpec model(const JobSettings& job, const Seat& seat) const override {
    ModelSpec spec = AlgorithmConfig::model(job, seat);
    spec.readout = Readout::squashed;
    return spec;
  }

  std::unique_ptr<Algorithm> make(const JobSettings& job, const Seat& seat,
                                  const BackendChoice& backend) const override {
    return make_sac(job, seat, backend, sac_);
  }

 private:
  SacSettings sac_;
};

}  // namespace

AlgorithmChoice sac_algorithm() {
  return {SacConfig(),
          {.name = "sac",
           .summary = "Soft actor-critic from replay, for continuous actions.",
           .unused_keys = {"train.entropy", "train.loss", "train.normalize_rewards", "model.critic",
                           "model.log_std"}}};
}

}  // namespace rollq
