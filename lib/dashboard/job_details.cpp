#include "lib/dashboard/job_details.h"

#include "lib/study/parameter_values.h"
#include "lib/study/results.h"

namespace rollq {
namespace {

/// It spans all parameters of that name, which may be in different choices.
Json axis_of(const SearchSpace& space, const std::string& name) {
  Json axis = {{"name", name}};
  for (std::size_t index = 0; index < space.size(); ++index) {
    const Parameter& parameter = space[index];
    if (parameter.name != name) continue;
    axis["log"] = axis.value("log", true) && parameter.is_log();
    axis["low"] = std::min(axis.value("low", parameter.low), parameter.low);
    axis["high"] = std::max(axis.value("high", parameter.high), parameter.high);
    for (int choice = 0; choice < std::ssize(parameter.choices); ++choice) {
      axis["choices"].push_back(value_json(label_of(space, index, choice)));
    }
  }
  return axis;
}

/// One value for each axis that the point has.
Json places_of(const SearchSpace& space, const std::vector<std::string>& names,
               const Point& point) {
  Json places = Json::object();
  for (const std::string& name : names) {
    const std::optional<std::size_t> index = active_named(space, point, name);
    if (index) places[name] = value_json(label_of(space, *index, point[*index]));
  }
  return places;
}

Json shown_trials(const Study& study, bool is_running) {
  constexpr std::int64_t kMost = JobDetails::kMaxTrialsShown;
  const std::int64_t count = std::ssize(study.trials());
  const std::int64_t stride = (count + kMost - 1) / kMost;
  const std::vector<std::int64_t> leaders = study.leaders(kMost / 20);
  const std::set<std::int64_t> best(leaders.begin(), leaders.end());
  const SearchSpace& space = study.settings().space;
  const std::vector<std::string> names = column_names(space);
  Json trials = Json::array();
  for (std::int64_t number = 0; number < count; ++number) {
    const Trial& trial = study.trials()[number];
    const bool runs =
        is_running && trial.outcome.status < TrialStatus::done && trial.job == study.job().job;
    if (number % stride != 0 && !runs && !best.contains(number)) continue;
    trials.push_back(trial_json(study, number));
    trials.back()["params"] = places_of(space, names, trial.point);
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
  for (const std::string& name : column_names(settings.space)) {
    space.push_back(axis_of(settings.space, name));
  }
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
