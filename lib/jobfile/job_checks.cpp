#include "lib/jobfile/job_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "lib/algorithms/registry.h"
#include "lib/core/error.h"
#include "lib/job/policies.h"
#include "lib/jobfile/data_keys.h"
#include "lib/jobfile/env_keys.h"
#include "lib/jobfile/job_keys.h"
#include "lib/jobfile/offline_keys.h"
#include "lib/jobfile/python_keys.h"
#include "lib/jobfile/schedules.h"

namespace rollq {
namespace {

// A FlatBuffer ends at 2 GiB, and each of these travels or is stored as one.
constexpr double kMegabyte = 1e6;
constexpr double kLargestBatch = 1500 * kMegabyte;
constexpr double kLargestFragment = 500 * kMegabyte;

class JobChecker : public KeyChecker {
 public:
  JobChecker(const JobSettings& job, const SettingKeys& keys, const std::string& source,
             const char* unstated = "by default")
      : KeyChecker(keys, source, unstated), job_(job) {}

  void required() const;
  void lives() const;
  void resources() const;
  void fits(const Seat& seat) const;

 private:
  void batch_size(const Seat& seat) const;
  void model_size(const Seat& seat) const;

  const JobSettings& job_;
};

void JobChecker::required() const {
  if (!keys().stated("algorithm")) {
    refuse(
        {},
        fmt::format(
            R"(algorithm is missing; write algorithm = "ppo" before any table, or another of {})",
            fmt::join(algorithm_names(), ", ")));
  }
  check_data(job_.data, keys());
  check_source(job_, *this);
  if (!is_offline(job_) || !job_.env.id.empty()) {
    require_env(job_.env, keys(), source());
  }
  const StopSettings& stop = job_.stop;
  if (!stop.steps && !stop.updates && !stop.return_mean && !stop.time) {
    refuse({},
           "the job never stops; give stop.steps, stop.updates, stop.return_mean or stop.time, "
           "such as steps = 100_000 under [stop]");
  }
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
  if (train.gpus > 1 && train.gpus != std::floor(train.gpus)) {
    refuse({"train.gpus"},
           "a minibatch is split over whole GPUs; use a whole number, or at most 1");
  }
  if (train.precision != Precision::float32 && train.device == Device::cpu) {
    refuse(
        {"train.precision", "train.device"},
        R"(a CPU trains in float32; set train.device to "cuda" or train.precision to "float32")");
  }
  const auto is_script = [](const ModelSettings& model) { return !model.file.empty(); };
  if (train.precision == Precision::bfloat16 && any_model(job_, is_script)) {
    refuse({"train.precision"},
           R"(a model of your own computes in the types that it was written with; use "tf32")");
  }
  if (rollout.cpus == 0 && rollout.gpus == 0) {
    refuse({"rollout.cpus", "rollout.gpus"},
           "a task must ask for cores or a GPU; raise rollout.cpus or rollout.gpus");
  }
}

void JobChecker::fits(const Seat& seat) const {
  batch_size(seat);
  if (job_.model.module.empty()) model_size(seat);
  job_.algorithm->check_seat(job_, seat, *this);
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
  auto inputs = job_.model.convolutions.empty() && job_.model.inputs.empty()
                    ? static_cast<double>(seat.observation.size() * seat.frame_stack)
                    : 1;
  double weights = 0;
  for (const int width : job_.model.hidden) {
    weights += (inputs + 1) * width;
    inputs = width;
  }
  weights += (inputs + 1) * static_cast<double>(seat.action.mask_size() + seat.action.low.size());
  const int networks = job_.algorithm->needs().critic ? 2 : 1;
  const double checkpoint =
      weights * sizeof(float) * (kTrainedCopies * networks + acting_copies(job_.rollout));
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
  const bool has_env = !settings.env.id.empty();
  if (has_env) check_env(settings.env, settings.evaluation.env, keys);
  JobSettings bound = settings;
  for (const auto& [key, schedule] : schedules_of(bound)) check.schedule(key, *schedule);
  settings.algorithm->check(settings, check);
  check_python(settings, check);
  check.lives();
  check.resources();
  if (!has_env || is_hosted(settings.env)) return;
  for (const Seat& seat : env_spec(settings.env).seats) check.fits(seat);
}

void check_sizes(const JobSettings& settings, const Seat& seat) {
  JobSettings bound = settings;
  const SettingKeys keys = job_keys(bound);
  const std::string source = fmt::format("for the agent '{}'", seat.agent);
  const JobChecker check(bound, keys, source, "in effect");
  check.fits(seat);
}

}  // namespace rollq
