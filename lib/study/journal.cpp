#include "lib/study/journal.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "lib/core/error.h"
#include "lib/core/overloaded.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

using JournalJson = nlohmann::ordered_json;

void write_entry(JournalJson& json, const RungEntry& entry) {
  json["rung"] = entry.rung;
  json["loss"] = entry.loss;
}

RungEntry read_entry(const JournalJson& json) {
  const JournalJson& loss = json.at("loss");
  return {json.at("rung"), loss.is_null() ? HUGE_VAL : loss.get<double>()};
}

void write_outcome(JournalJson& json, const TrialOutcome& outcome) {
  json["status"] = name_of(outcome.status);
  if (outcome.value) json["value"] = *outcome.value;
  json["values"] = outcome.values;
  json["iterations"] = outcome.iterations;
  json["time"] = outcome.time;
  if (outcome.step >= 0) json["step"] = outcome.step;
  json["seconds"] = outcome.seconds;
  json["host"] = outcome.host;
  json["device"] = outcome.device;
  json["error"] = outcome.error;
}

TrialOutcome read_outcome(const JournalJson& json) {
  TrialOutcome outcome;
  for (const TrialStatus status : {TrialStatus::done, TrialStatus::pruned, TrialStatus::failed}) {
    if (json.at("status").get<std::string>() == name_of(status)) outcome.status = status;
  }
  if (outcome.status == TrialStatus::stopped) throw FormatError("its status is unknown");
  if (outcome.status != TrialStatus::failed && json.contains("value")) {
    outcome.value = json.at("value").get<double>();
  }
  json.at("values").get_to(outcome.values);
  json.at("iterations").get_to(outcome.iterations);
  json.at("time").get_to(outcome.time);
  outcome.step = json.value("step", outcome.step);
  json.at("seconds").get_to(outcome.seconds);
  json.at("host").get_to(outcome.host);
  json.at("device").get_to(outcome.device);
  json.at("error").get_to(outcome.error);
  return outcome;
}

TrialEnded read_ending(const JournalJson& json) {
  TrialEnded ended{json.at("trial"), read_outcome(json), {}, json.at("study_seconds")};
  if (ended.outcome.status != TrialStatus::failed && !ended.outcome.value) {
    throw FormatError("it has no value");
  }
  if (json.contains("rung")) ended.entry = read_entry(json);
  return ended;
}

void write_generation(JournalJson& json, const GenerationBegun& begun) {
  json["event"] = "generation";
  json["generation"] = begun.generation;
  for (const Member& member : begun.members) {
    json["members"].push_back({{"parent", member.parent}, {"point", member.point}});
  }
}

GenerationBegun read_generation(const JournalJson& json) {
  GenerationBegun begun{json.at("generation")};
  for (const JournalJson& member : json.at("members")) {
    begun.members.push_back({member.at("parent"), member.at("point").get<Point>()});
  }
  return begun;
}

Record read_record(const JournalJson& json) {
  const std::string event = json.at("event");
  if (event == "job") {
    JobBegun begun{json.at("job"), json.at("boot")};
    if (!is_word(begun.job)) throw FormatError("its job is not one word");
    return begun;
  }
  if (event == "fetched") return JobFetched();
  if (event == "begun") return TrialBegun{json.at("trial"), json.at("point").get<Point>()};
  if (event == "passed") return RungPassed{json.at("trial"), read_entry(json)};
  if (event == "ended") return read_ending(json);
  if (event == "time_passed") return TimePassed{json.at("study_seconds")};
  if (event == "generation") return read_generation(json);
  if (event == "run_begun") return RunBegun{json.at("run")};
  if (event == "run_ended") {
    return RunEnded{json.at("run"), read_outcome(json), json.at("last"), json.at("study_seconds")};
  }
  throw FormatError("its event is unknown");
}

void check_header(std::string_view line, const std::string& source) {
  auto header = JournalJson::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object() || !header["format_version"].is_number_unsigned()) {
    throw FormatError(fmt::format(
        "{}:1: this is not the journal of a rollq study; name the --out folder of one", source));
  }
  if (header["format_version"] <= kJournalVersion) return;
  throw FormatError(fmt::format(
      "{}: this journal has format version {}, and rollq {} reads up to version {}: upgrade rollq "
      "here",
      source, header["format_version"].dump(), ROLLQ_VERSION, kJournalVersion));
}

}  // namespace

std::string journal_header() { return fmt::format("{{\"format_version\":{}}}\n", kJournalVersion); }

std::string journal_line(const Record& record) {
  JournalJson json;
  const auto start = [&](const char* event, std::int64_t trial) {
    json["event"] = event;
    json["trial"] = trial;
  };
  std::visit(
      Overloaded{
          [&](const JobBegun& begun) {
            json = {{"event", "job"}, {"job", begun.job}, {"boot", begun.boot}};
          },
          [&](const JobFetched&) { json["event"] = "fetched"; },
          [&](const TrialBegun& begun) {
            start("begun", begun.trial);
            json["point"] = begun.point;
          },
          [&](const RungPassed& passed) {
            start("passed", passed.trial);
            write_entry(json, passed.entry);
          },
          [&](const TrialEnded& ended) {
            start("ended", ended.trial);
            write_outcome(json, ended.outcome);
            if (ended.entry) write_entry(json, *ended.entry);
            json["study_seconds"] = ended.study_seconds;
          },
          [&](const TimePassed& passed) {
            json = {{"event", "time_passed"}, {"study_seconds", passed.study_seconds}};
          },
          [&](const GenerationBegun& begun) { write_generation(json, begun); },
          [&](const RunBegun& begun) { json = {{"event", "run_begun"}, {"run", begun.run}}; },
          [&](const RunEnded& ended) {
            json = {{"event", "run_ended"}, {"run", ended.run}, {"last", ended.is_last}};
            write_outcome(json, ended.outcome);
            json["study_seconds"] = ended.study_seconds;
          },
      },
      record);
  return json.dump(-1, ' ', /*ensure_ascii=*/true, JournalJson::error_handler_t::replace) + "\n";
}

std::string_view whole_records(std::string_view journal) {
  return journal.substr(0, journal.rfind('\n') + 1);
}

std::string last_job_in(std::string_view journal) {
  constexpr std::string_view kStart = R"({"event":"job","job":")";
  const std::size_t found = journal.rfind(kStart);
  if (found == std::string_view::npos) return "";
  journal.remove_prefix(found + kStart.size());
  return std::string(journal.substr(0, journal.find('"')));
}

void replay_journal(std::string_view journal, const std::string& source, Study& study) {
  journal = whole_records(journal);
  for (std::int64_t number = 1; !journal.empty(); ++number) {
    const std::string_view line = journal.substr(0, journal.find('\n'));
    journal.remove_prefix(line.size() + 1);
    if (number == 1) {
      check_header(line, source);
      continue;
    }
    const auto refuse = [&](std::string_view cause) {
      throw FormatError(fmt::format(
          "{}:{}: this record is damaged: {}. To go on from the record before it, delete this line "
          "and all after it",
          source, number, cause));
    };
    try {
      study.apply(read_record(JournalJson::parse(line)));
    } catch (const FormatError& error) {
      refuse(error.what());
    } catch (const JournalJson::exception&) {
      refuse("it is not a JSON object with the keys of its event");
    }
  }
}

}  // namespace rollq
