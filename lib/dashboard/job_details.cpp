#include "lib/dashboard/job_details.h"

#include "lib/study/parameter_values.h"
#include "lib/study/results.h"

namespace rollq {
namespace {

Json axis_of(const Parameter& parameter) {
  Json axis;
  axis["name"] = parameter.name;
  axis["log"] = parameter.is_log();
  axis["low"] = parameter.low;
  axis["high"] = parameter.high;
  for (const SettingValue& choice : parameter.choices)
    axis["choices"].push_back(value_json(choice));
  return axis;
}

Json shown_trials(const Study& study, bool is_running) {
  constexpr std::int64_t kMost = JobDetails::kMaxTrialsShown;
  const std::int64_t count = std::ssize(study.trials());
  const std::int64_t stride = (count + kMost - 1) / kMost;
  const std::vector<std::int64_t> leaders = study.leaders(kMost / 20);
  const std::set<std::int64_t> best(leaders.begin(), leaders.end());
  Json trials = Json::array();
  for (std::int64_t number = 0; number < count; ++number) {
    const Trial& trial = study.trials()[number];
    const bool runs =
        is_running && trial.outcome.status < TrialStatus::done && trial.job == study.job().job;
    if (number % stride != 0 && !runs && !best.contains(number)) continue;
    trials.push_back(trial_json(study, number));
    if (runs) trials.back()["status"] = name_of(TrialStatus::running);
  }
  return trials;
}

Json shown_study(const Study& study, bool is_running) {
  const StudySettings& settings = study.settings();
  Json json;
  json["metric"] = settings.metric;
  json["mode"] = settings.mode == Goal::max ? "max" : "min";
  json["seeds"] = settings.seeds;
  json["begun"] = study.trials().size();
  Json& space = json["space"] = Json::array();
  for (const Parameter& parameter : settings.space) space.push_back(axis_of(parameter));
  json["trials"] = shown_trials(study, is_running);
  return json;
}

}  // namespace

Json JobDetails::json(bool is_running) const {
  Json json;
  json["settings"] = settings;
  json["metrics"] = metrics.json();
  json["evaluations"] = evaluations.json();
  json["log"] = log.json();
  json["study"] = study ? shown_study(*study, is_running) : Json();
  return json;
}

}  // namespace rollq
