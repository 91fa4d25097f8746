#include "lib/jobfile/dqn_keys.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/job/job_fields.h"
#include "lib/jobfile/replay_keys.h"

namespace rollq {
namespace {

void set_dqn_defaults(JobSettings& job) {
  job.model.activation = Activation::relu;
  job.rollout.envs = 8;
  job.rollout.steps = 32;
  job.rollout.lanes = 1;
  job.train.max_gradient_norm = 10;
}

void describe_dqn(SettingKeys& keys, JobSettings& job) {
  describe_replay(keys, job.replay);
  describe_q_learning(keys, job.dqn);
  keys.add("epsilon", schedule_field(job.dqn.epsilon, 0, 1), OnResume::free,
           "The chance that a worker draws uniformly at random from the legal actions, and not the "
           "best.");
}

void check_dqn(const JobSettings& job, const KeyChecker& check) {
  check_replay(job, check);
  check.schedule("train.epsilon", job.dqn.epsilon);
}

void check_dqn_seat(const JobSettings& job, const Seat& seat, const KeyChecker& check) {
  check_q_seat(job, seat, check);
  if (!is_offline(job)) check_replay_fits(job, seat, check);
}

}  // namespace

void describe_q_learning(SettingKeys& keys, DqnSettings& dqn) {
  keys.add("double", boolean_field(dqn.double_q), OnResume::free,
           "The network in training chooses the next action, and the target network values it.");
  keys.add("dueling", boolean_field(dqn.dueling), OnResume::fixed,
           "The network gives a state's value and each action's advantage apart.");
  keys.add("target_every", whole_field(dqn.target_every, 1, 1'000'000'000), OnResume::free,
           "Gradient steps between two copies to the target network.");
  keys.add("huber", real_field(dqn.huber, 0, 1e30), OnResume::free,
           "The loss is squared up to an error of this size, then linear; 0 for always squared.");
}

Readout q_readout(const JobSettings& job) {
  return job.dqn.dueling ? Readout::dueling : Readout::action_values;
}

void check_q_seat(const JobSettings& job, const Seat& seat, const KeyChecker& check) {
  if (seat.action.kind == FlatSpace::Kind::discrete) return;
  const auto is_bound = [](float limit) { return std::isfinite(limit); };
  const bool suits_sac = !seat.observation.is_image() &&
                         std::ranges::all_of(seat.action.low, is_bound) &&
                         std::ranges::all_of(seat.action.high, is_bound) &&
                         job.model.convolutions.empty() && job.model.file.empty();
  const char* online = suits_sac && seat.action.kind == FlatSpace::Kind::box ? "sac" : "ppo";
  check.refuse({"algorithm"},
               fmt::format(R"(Q-learning needs one discrete action, and this one is {}; use "{}")",
                           seat.action.describe(), is_offline(job) ? "bc" : online));
}

AlgorithmRules dqn_rules() {
  return {.name = "dqn",
          .summary = "Deep Q-learning from replay, for discrete actions.",
          .unused = {"train.entropy", "train.normalize_rewards", "train.loss", "model.critic",
                     "model.log_std"},
          .defaults = set_dqn_defaults,
          .describe = describe_dqn,
          .check = check_dqn,
          .check_seat = check_dqn_seat,
          .readout = q_readout};
}

}  // namespace rollq
