#include "learner/training.h"

#include <cmath>

#include "lib/core/hash.h"
#include "lib/job/job_file.h"
#include "lib/job/job_scripts.h"
#include "lib/rollout/rows.h"
#include "lib/rollout/seat_model.h"

namespace rollq {
namespace {

const std::string kPlanSection = "rollouts";
const std::string kEpisodesSection = "episodes";

Columns algorithm_state(const Checkpoint& checkpoint) {
  return decode_columns(checkpoint.section(algorithm_section(kDefaultPolicy)));
}

std::unique_ptr<Algorithm> new_algorithm(const JobSettings& settings, const BackendChoice& backend,
                                         const Checkpoint* init_from) {
  auto algorithm = make_algorithm(settings, only_seat(env_spec(settings.env)), backend);
  if (init_from != nullptr) algorithm->start_from(algorithm_state(*init_from));
  return algorithm;
}

std::unique_ptr<Algorithm> resumed_algorithm(const JobSettings& settings,
                                             const BackendChoice& backend, const Checkpoint& from) {
  check_resumable(parse_job(from.settings, "the checkpoint's job"), settings);
  auto algorithm = new_algorithm(settings, backend, nullptr);
  algorithm->load(algorithm_state(from));
  return algorithm;
}

SharedBlob published(const Algorithm& algorithm) {
  return make_blob(encode_policy(algorithm.policy()));
}

}  // namespace

Training::Training(std::string job, JobSettings settings, const BackendChoice& backend,
                   const Checkpoint* init_from)
    : job_(std::move(job)),
      settings_(std::move(settings)),
      resolved_(resolved_job(settings_)),
      algorithm_(new_algorithm(settings_, backend, init_from)),
      plan_(settings_.rollout, published(*algorithm_)) {}

Training::Training(std::string job, JobSettings settings, const BackendChoice& backend,
                   const Checkpoint& from)
    : job_(std::move(job)),
      settings_(std::move(settings)),
      resolved_(resolved_job(settings_)),
      algorithm_(resumed_algorithm(settings_, backend, from)),
      plan_(settings_.rollout, from.updates, from.section(kPlanSection)),
      episodes_(from.section(kEpisodesSection)),
      updates_(from.updates),
      steps_(from.steps),
      seconds_(from.seconds) {}

Training::Step Training::learn(Batch batch) {
  Metrics metrics = algorithm_->update(batch.rows, steps_);
  ++updates_;
  steps_ += static_cast<std::int64_t>(batch.rows.at(row::kReward).rows());
  episodes_.add(batch.episodes);
  metrics["return_mean"] = episodes_.return_mean().value_or(NAN);
  metrics["length_mean"] = episodes_.length_mean().value_or(NAN);
  metrics["episodes"] = static_cast<double>(episodes_.total());
  return {{updates_, steps_, wall_time(), std::move(metrics)},
          plan_.advance(std::move(batch.lane_states), published(*algorithm_))};
}

std::optional<std::string> Training::stop_reached() const {
  const StopSettings& stop = settings_.stop;
  if (stop.return_mean && episodes_.is_full() && episodes_.return_mean() >= *stop.return_mean) {
    return "return_mean";
  }
  if (stop.steps && steps_ >= *stop.steps) return "steps";
  if (stop.updates && updates_ >= *stop.updates) return "updates";
  if (stop.time && seconds_ >= *stop.time) return "time";
  return std::nullopt;
}

Checkpoint Training::checkpoint() const {
  Checkpoint checkpoint{job_, resolved_, updates_, steps_, seconds_};
  checkpoint.sections[policy_section(kDefaultPolicy)] = policy()->content;
  checkpoint.sections[algorithm_section(kDefaultPolicy)] = encode_columns(algorithm_->save());
  checkpoint.sections[kPlanSection] = plan_.save();
  checkpoint.sections[kEpisodesSection] = episodes_.save();
  if (!settings_.scripts.empty()) {
    checkpoint.sections[kScriptsSection] = encode_columns(settings_.scripts);
  }
  return checkpoint;
}

std::string Training::weights_hash() const {
  // Of the numbers alone, so that it does not change with a file format.
  Bytes numbers;
  for (const auto& [name, column] : algorithm_->weights()) {
    const ByteView bytes = column.bytes();
    numbers.insert(numbers.end(), bytes.begin(), bytes.end());
  }
  return content_hash(numbers);
}

}  // namespace rollq
