#include "lib/job/job_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "lib/core/error.h"
#include "lib/job/env_keys.h"
#include "lib/job/job_keys.h"
#include "lib/job/policies.h"

namespace rollq {
namespace {

// A FlatBuffer ends at 2 GiB, and each of these travels or is stored as one.
constexpr double kMegabyte = 1e6;
constexpr double kLargestBatch = 1500 * kMegabyte;
constexpr double kLargestFragment = 500 * kMegabyte;
constexpr double kLargestCheckpoint = 1500 * kMegabyte;

class JobChecker {
 public:
  JobChecker(const JobSettings& job, const SettingKeys& keys, const std::string& source,
             const char* unstated = "by default")
      : job_(job), keys_(keys), source_(source), unstated_(unstated) {}

  void required() const;
  void schedule(const std::string& key, const Schedule& schedule) const;
  void lives() const;
  void resources() const;
  void batch_size(const Seat& seat) const;
  void model_size(const Seat& seat) const;

 private:
  /// Names each key with its value and where that comes from.
  [[noreturn]] void refuse(const std::vector<std::string>& names,
                           const std::string& problem) const {
    std::string message = fmt::format("{}: {}", source_, problem);
    for (const std::string& name : names) {
      message += fmt::format("\n  {} = {} ({})", name, keys_.value(name),
                             keys_.stated(name) ? keys_.origin(name) : unstated_);
    }
    throw InputError(message);
  }

  const JobSettings& job_;
  const SettingKeys& keys_;
  const std::string& source_;
  const char* unstated_;
};

void JobChecker::required() const {
  if (!keys_.stated("algorithm")) {
    refuse({}, R"(algorithm is missing; write algorithm = "ppo" or "pg" before any table)");
  }
  require_env(job_.env, keys_, source_);
  const StopSettings& stop = job_.stop;
  if (!stop.steps && !stop.updates && !stop.return_mean && !stop.time) {
    refuse({},
           "the job never stops; give stop.steps, stop.updates, stop.return_mean or stop.time, "
           "such as steps = 100_000 under [stop]");
  }
}

void JobChecker::schedule(const std::string& key, const Schedule& schedule) const {
  if (schedule.steps > 0 || schedule.start == schedule.end) return;
  throw InputError(fmt::format(
      "{0}: {1} would go from {2} to {3}, but over how many steps? Add --set {1}.steps=N, or keep "
      "it constant with --set {1}=NUMBER",
      keys_.origin(key), key, schedule.start, schedule.end));
}

void JobChecker::lives() const {
  const AtariSettings& atari = job_.env.atari;
  if (!is_gymnasium(job_.env) || !atari.preprocess || !atari.end_on_life_loss) return;
  if (job_.rollout.batch_mode != BatchMode::complete_episodes) return;
  refuse({"env.atari.end_on_life_loss", "rollout.batch_mode"},
         "each task would start a new game, and drop the lives left in the last; remove "
         R"(env.atari.end_on_life_loss, or set rollout.batch_mode to "truncate_episodes")");
}

void JobChecker::resources() const {
  const RolloutSettings& rollout = job_.rollout;
  const TrainSettings& train = job_.train;
  if (rollout.lanes > rollout.envs) {
    refuse({"rollout.lanes", "rollout.envs"},
           "each lane needs an environment; lower rollout.lanes or raise rollout.envs");
  }
  if (train.backend == Backend::fused && (train.device == Device::cuda || rollout.gpus > 0)) {
    refuse({"train.backend", train.device == Device::cuda ? "train.device" : "rollout.gpus"},
           R"(the fused back end runs only on CPUs; set train.backend to "auto", or use no GPU)");
  }
  if (train.backend == Backend::fused && (any_model(job_, needs_torch) || !train.loss.empty())) {
    refuse({"train.backend"},
           "the fused back end runs only MLPs with a separate critic and the built-in losses; set "
           R"(train.backend to "auto")");
  }
  if (train.device == Device::cpu && train.gpus > 0) {
    refuse({"train.gpus", "train.device"},
           R"(the learner would hold a GPU and not use it; set train.device to "cuda" or )"
           "train.gpus to 0");
  }
  if (train.device == Device::cuda && train.gpus == 0) {
    refuse(
        {"train.gpus", "train.device"},
        R"(the learner would get no GPU to train on; raise train.gpus or set train.device to "cpu")");
  }
  if (rollout.cpus == 0 && rollout.gpus == 0) {
    refuse({"rollout.cpus", "rollout.gpus"},
           "a task must ask for cores or a GPU; raise rollout.cpus or rollout.gpus");
  }
}

void JobChecker::batch_size(const Seat& seat) const {
  constexpr std::size_t kOtherColumnsBytes = 32;
  const RolloutSettings& rollout = job_.rollout;
  // At worst each row is a segment's last, and so has a final observation too.
  const std::size_t row = 2 * seat.observation.size() * size_of(seat.observation.dtype) +
                          seat.action.size() * size_of(seat.action.dtype) +
                          (seat.masked ? seat.action.mask_size() : 0) + kOtherColumnsBytes;
  const double per_env = static_cast<double>(row) * rollout.steps;
  const double batch = per_env * rollout.envs;
  if (batch > kLargestBatch) {
    refuse(
        {"rollout.envs", "rollout.steps"},
        fmt::format("a batch would take {:.0f} MB and the limit is {:.0f} MB; lower rollout.envs "
                    "or rollout.steps",
                    batch / kMegabyte, kLargestBatch / kMegabyte));
  }
  const double fragment = per_env * std::ceil(static_cast<double>(rollout.envs) / rollout.lanes);
  if (fragment > kLargestFragment) {
    refuse({"rollout.envs", "rollout.steps", "rollout.lanes"},
           fmt::format("one task's fragment would take {:.0f} MB and the limit is {:.0f} MB; raise "
                       "rollout.lanes, or lower rollout.envs or rollout.steps",
                       fragment / kMegabyte, kLargestFragment / kMegabyte));
  }
}

void JobChecker::model_size(const Seat& seat) const {
  // Convolutions leave far fewer inputs than they take.
  auto inputs = job_.model.convolutions.empty()
                    ? static_cast<double>(seat.observation.size() * seat.frame_stack)
                    : 1;
  double weights = 0;
  for (const int width : job_.model.hidden) {
    weights += (inputs + 1) * width;
    inputs = width;
  }
  weights += (inputs + 1) * static_cast<double>(seat.action.mask_size() + seat.action.low.size());
  // Each network with Adam's two moments, and the actor as published and for each batch under way.
  const int networks = job_.algorithm == AlgorithmKind::ppo ? 2 : 1;
  const double checkpoint = weights * sizeof(float) * (3 * networks + job_.rollout.lag + 2);
  if (checkpoint <= kLargestCheckpoint) return;
  refuse({"model.hidden", "rollout.lag"},
         fmt::format("a checkpoint would take {:.0f} MB and the limit is {:.0f} MB; make "
                     "model.hidden smaller or lower rollout.lag",
                     checkpoint / kMegabyte, kLargestCheckpoint / kMegabyte));
}

}  // namespace

void check_job(const JobSettings& settings, const SettingKeys& keys, const std::string& source) {
  const JobChecker check(settings, keys, source);
  check.required();
  check_env(settings.env, settings.evaluation.env, keys);
  check.schedule("train.lr", settings.train.lr);
  check.schedule("train.entropy", settings.train.entropy);
  check.schedule("train.clip", settings.ppo.clip);
  check.lives();
  check.resources();
  if (is_hosted(settings.env)) return;
  for (const Seat& seat : env_spec(settings.env).seats) {
    check.batch_size(seat);
    check.model_size(seat);
  }
}

void check_sizes(const JobSettings& settings, const Seat& seat) {
  JobSettings bound = settings;
  const SettingKeys keys = job_keys(bound);
  const std::string source = fmt::format("for the agent '{}'", seat.agent);
  const JobChecker check(bound, keys, source, "in effect");
  check.batch_size(seat);
  check.model_size(seat);
}

}  // namespace rollq
