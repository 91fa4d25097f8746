#include "learner/training.h"

#include <cmath>

#include "lib/datasets/logged_data.h"
#include "lib/env/environment.h"
#include "lib/hosted/env_source.h"
#include "lib/job/job_scripts.h"
#include "lib/job/saved_spaces.h"
#include "lib/jobfile/job_file.h"
#include "producer/drivers/sampling_requests.h"

namespace rollq {
namespace {

const std::string kPlanSection = "rollouts";
const std::string kEpisodesSection = "episodes";
const std::string kReproducibilitySection = "reproducibility";

EnvSpec resumed_spec(const JobSettings& settings, const Checkpoint& from) {
  check_resumable(parse_stored_job(from.settings, "the checkpoint's job"), settings);
  return saved_spec(from, settings);
}

SamplingPlan resumed_plan(const JobSettings& settings, const Checkpoint& from,
                          const PolicySet& newest) {
  if (is_imported(from)) return {planned_rollout(settings), newest};
  return {planned_rollout(settings), from.updates, from.section(kPlanSection), newest};
}

}  // namespace

Training::Training(std::string job, JobSettings settings, EnvSpec spec,
                   const BackendChoice& backend, const Checkpoint* start, const Log* prefill)
    : job_(std::move(job)),
      settings_(std::move(settings)),
      resolved_(resolved_job(settings_)),
      spec_(std::move(spec)),
      policies_(settings_, spec_, backend, start, prefill),
      sent_(settings_, nullptr),
      plan_(planned_rollout(settings_), sent_.renew(policies(), 0)),
      provenance_{"the learner", policies_.platform(backend)} {}

Training::Training(std::string job, JobSettings settings, const BackendChoice& backend,
                   const Checkpoint& from)
    : job_(std::move(job)),
      settings_(std::move(settings)),
      resolved_(resolved_job(settings_)),
      spec_(resumed_spec(settings_, from)),
      policies_(settings_, spec_, backend, from),
      sent_(settings_, is_imported(from) ? nullptr : &from),
      plan_(resumed_plan(settings_, from, sent_.renew(policies(), from.updates))),
      episodes_(is_imported(from) ? EpisodeWindow()
                                  : EpisodeWindow(from.section(kEpisodesSection))),
      provenance_{"the learner", policies_.platform(backend)},
      updates_(from.updates),
      steps_(from.steps),
      seconds_(from.seconds) {
  // The returns of an earlier stage of a curriculum must not stop this one.
  if (parse_stored_job(from.settings, "the checkpoint's job").env.params != settings_.env.params) {
    episodes_.clear();
  }
  if (from.sections.contains(kReproducibilitySection)) {
    reproducibility_ = Reproducibility(from.section(kReproducibilitySection));
  }
}

Training::Step Training::learn(Batch batch) {
  Metrics metrics = policies_.update(batch.lessons(), steps_, batch.moments);
  metrics.merge(batch.metrics);
  metrics.merge(batch.episodes.metric_sums.means());
  ++updates_;
  steps_ += batch.steps;
  reproducibility_.note(updates_, settings_.env.id, provenance_);
  for (const Provenance& one : batch.provenances) {
    reproducibility_.note(updates_, settings_.env.id, one);
  }
  if (!is_offline(settings_)) count_episodes(batch.episodes, metrics);
  return {{updates_, steps_, wall_time(), std::move(metrics)},
          plan_.advance(std::move(batch.lane_states), sent_.renew(policies(), updates_), steps_)};
}

void Training::count_episodes(const Episodes& episodes, Metrics& metrics) {
  episodes_.add(episodes);
  metrics["return_mean"] = episodes_.return_mean().value_or(NAN);
  metrics["length_mean"] = episodes_.length_mean().value_or(NAN);
  metrics["episodes"] = static_cast<double>(episodes_.total());
  if (pins_lanes(settings_)) metrics["episodes_moved"] = static_cast<double>(episodes_.moved());
  if (is_hosted(settings_.env)) {
    metrics["episodes_interrupted"] = static_cast<double>(episodes_.interrupted());
  }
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

const std::string& Training::why_irreproducible() const {
  return spec_.irreproducible.empty() ? reproducibility_.reason() : spec_.irreproducible;
}

Checkpoint Training::checkpoint() const {
  Checkpoint checkpoint{job_, resolved_, updates_, steps_, seconds_};
  policies_.save_into(checkpoint);
  sent_.save_into(checkpoint);
  if (saves_spec(settings_)) checkpoint.sections[kSpecSection] = encode_spec(spec_);
  if (!data_fingerprint_.empty()) checkpoint.sections[kDataSection] = data_fingerprint_;
  if (settings_.env.source) checkpoint.sections[kEnvSourceSection] = settings_.env.source->sealed;
  checkpoint.sections[kPlanSection] = plan_.save();
  checkpoint.sections[kEpisodesSection] = episodes_.save();
  checkpoint.sections[kReproducibilitySection] = reproducibility_.save();
  if (!settings_.scripts.empty()) {
    checkpoint.sections[kScriptsSection] = encode_columns(settings_.scripts);
  }
  return checkpoint;
}

}  // namespace rollq
