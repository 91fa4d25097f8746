#include "lib/datasets/log_reader.h"

#include <fmt/ranges.h>

#include <atomic>
#include <filesystem>

#include "lib/core/error.h"
#include "lib/core/log.h"
#include "lib/core/periodic.h"
#include "lib/core/text.h"
#include "lib/datasets/episode_joiner.h"
#include "lib/datasets/formats.h"
#include "lib/datasets/logged_actions.h"

namespace rollq {
namespace {

constexpr auto kProgressPeriod = std::chrono::seconds(5);
constexpr std::size_t kMaxNotesSaid = 20;

/// Says how far the reading is, for as long as it lives.
struct ReadProgress {
  std::atomic<std::int64_t> total = 0;
  std::atomic<std::int64_t> done = 0;
  Time start = Clock::now();
  Periodic reminder{kProgressPeriod, [this] { remind(); }};

  void remind() const {
    if (Clock::now() - start < kProgressPeriod) return;
    say("reading the logs: {} of {} MB{}", with_commas(done / 1'000'000),
        with_commas(total / 1'000'000),
        total > 0 && done == total ? "; putting their steps in order" : "");
  }
};

void read_log_file(logs::LogText& text, logs::StepReader& steps, std::set<std::string>& policies) {
  const std::size_t start = text.peek().find_first_not_of(" \t\n");
  const char first = start == std::string_view::npos ? '{' : text.peek()[start];
  const std::string extension = logs::extension_of(text.name());
  const bool is_table = extension == ".csv" || extension == ".tsv";
  const bool is_json =
      first == '{' || (first == '[' && !is_table) || extension.find("json") != std::string::npos;
  steps.begin_file(text.name());
  is_json ? logs::read_json(text, steps, policies) : logs::read_csv(text, steps);
}

void stage_log(const std::string& path, const DataSettings& settings, const Seat* seat,
               logs::StagedLog& staged, ReadProgress& progress) {
  std::vector<logs::LogFile> files = logs::log_files(path, settings, staged.notes);
  for (const logs::LogFile& file : files) progress.total += file.size;
  const auto on_read = [&](std::size_t bytes) {
    progress.done += static_cast<std::int64_t>(bytes);
  };
  logs::StepReader steps(settings, seat, staged);
  std::set<std::string> policies;
  logs::PythonChild python;
  for (logs::LogFile& listed : files) {
    // An archive closes with the last of its entries.
    const logs::LogFile file = std::move(listed);
    if (file.reader.empty()) {
      logs::LogText text(file, on_read);
      read_log_file(text, steps, policies);
    } else {
      const std::int64_t end = progress.done + file.size;
      logs::read_arrays(file, python, steps, policies, [&](double share) {
        on_read(static_cast<std::size_t>(share * static_cast<double>(file.size)));
      });
      progress.done = end;
    }
  }
  steps.finish();
  if (settings.policy.empty() && policies.size() > 1) {
    throw InputError(fmt::format("{} holds several policies; set data.policy to one of {}", path,
                                 fmt::join(policies, ", ")));
  }
  if (staged.rows() > 0) return;
  if (settings.policy.empty() || policies.empty()) {
    throw InputError(fmt::format("{} holds no steps", path));
  }
  throw InputError(fmt::format("{} holds no steps of the policy {}; set data.policy to one of {}",
                               path, logs::in_quotes(settings.policy), fmt::join(policies, ", ")));
}

Seat seat_of_staged(logs::StagedLog& staged, const DataSettings& settings) {
  const std::optional<Seat>& written = staged.written_seat;
  const Space& seen = staged.form->space();
  Seat seat = Seat::of("agent", {seen, logs::action_space_of(staged, settings)},
                       staged.form->frames(), staged.mask_size > 0);
  if (written && written->declared) seat.declared->observation = written->declared->observation;
  if (staged.stated_observation) seat.declared->observation = *staged.stated_observation;
  // A log that holds a policy's rows, and says no more, fits whatever has those rows.
  if (written && !written->declared) seat.declared.reset();
  return seat;
}

Log finish_log(logs::StagedLog& staged, Seat seat, const DataSettings& settings) {
  seat.masked = staged.mask_size > 0;
  seat.normalized = settings.observations_normalized.value_or(staged.written_seat &&
                                                              staged.written_seat->normalized);
  logs::fit_actions(staged, seat, settings);
  return logs::join_episodes(staged, seat, settings.time_limit);
}

constexpr const char* kLeakAdvice =
    "an estimate on the steps that a policy learnt from is too good";

void note_shared_files(const logs::StagedLog& train, logs::StagedLog& test) {
  std::error_code unresolved;
  std::set<std::filesystem::path> learnt;
  for (const auto& file : train.files)
    learnt.insert(std::filesystem::weakly_canonical(file.name, unresolved));
  for (const auto& file : test.files) {
    if (!learnt.contains(std::filesystem::weakly_canonical(file.name, unresolved))) continue;
    return test.notes.push_back(
        fmt::format("{} is in both data.train and data.test, and {}", file.name, kLeakAdvice));
  }
}

template <class Work>
auto for_data_key(std::string_view key, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", key, error.what()));
  }
}

}  // namespace

Log read_log(const std::string& path, const DataSettings& settings, const Seat* seat) {
  ReadProgress progress;
  logs::StagedLog staged;
  stage_log(path, settings, seat, staged, progress);
  return finish_log(staged, seat != nullptr ? *seat : seat_of_staged(staged, settings), settings);
}

JobData read_data(const DataSettings& settings, const Seat* known, std::string_view key) {
  ReadProgress progress;
  logs::StagedLog train;
  Seat seat = for_data_key(key, [&] {
    stage_log(settings.train, settings, known, train, progress);
    return known != nullptr ? *known : seat_of_staged(train, settings);
  });
  JobData data;
  const bool is_shared = settings.test == settings.train;
  if (!settings.test.empty() && !is_shared) {
    data.test = for_data_key("data.test", [&] {
      logs::StagedLog test;
      stage_log(settings.test, settings, &seat, test, progress);
      note_shared_files(train, test);
      if ((test.mask_size > 0) != (train.mask_size > 0)) {
        throw InputError(R"(only one of data.train and data.test has masks; add them to the )"
                         R"(other, or set data.columns.mask = "none")");
      }
      if (known == nullptr) logs::widen_choices(seat, test);
      return finish_log(test, seat, settings);
    });
  }
  data.train = for_data_key(key, [&] { return finish_log(train, seat, settings); });
  if (is_shared) {
    data.test = data.train;
    data.test->notes = {fmt::format("data.test is data.train, and {}", kLeakAdvice)};
  }
  return data;
}

void say_notes(const Log& log) {
  // Notes about the whole log come last, and matter most.
  const std::size_t left_out = std::max(log.notes.size(), kMaxNotesSaid) - kMaxNotesSaid;
  for (const std::string& note : std::span(log.notes).subspan(left_out)) say("note: {}", note);
  if (left_out > 0) say("note: {} more are left out", left_out);
}

}  // namespace rollq
