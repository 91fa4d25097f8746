#include "producer/studies/study_runner.h"

#include "lib/core/duration.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/study/journal.h"
#include "lib/study/results.h"
#include "producer/studies/study_job.h"

namespace rollq {
namespace {

/// Lines about single trials in half a heartbeat. The results have all that is left out.
constexpr int kMaxMentions = 10;

std::string line_about(const Study& study, const TrialEnded& ended) {
  const TrialOutcome& outcome = ended.outcome;
  std::string line = fmt::format("trial {} {}", ended.trial, name_of(outcome.status));
  if (outcome.value) {
    line += fmt::format(": {} {:.6g} after {}", study.settings().metric, *outcome.value,
                        counted(outcome.iterations, "report"));
  } else {
    line += fmt::format(": {}", outcome.error);
  }
  return study.best() == ended.trial ? line + ", the best so far" : line;
}

/// Empty for a member that did well, of which its generation's line says enough.
std::string line_about(const Study& study, const RunEnded& ended) {
  const StudySettings& settings = study.settings();
  const TrialOutcome& outcome = ended.outcome;
  const std::int64_t trial = settings.trial_of(ended.run);
  if (settings.has_population()) {
    return outcome.error.empty() ? "" : fmt::format("member {} failed: {}", trial, outcome.error);
  }
  if (!outcome.value)
    return fmt::format("trial {} failed on a fresh seed: {}", trial, outcome.error);
  return fmt::format("trial {} on a fresh seed: {} {:.6g}", trial, settings.metric, *outcome.value);
}

std::string line_about(const Study& study, const GenerationBegun& begun) {
  std::string line = fmt::format("generation {} begins", begun.generation);
  if (const std::optional<double> best = study.best_value()) {
    line += fmt::format("; the best {} is {:.6g}", study.settings().metric, *best);
  }
  for (std::int64_t member = 0; member < std::ssize(begun.members); ++member) {
    const std::int64_t parent = begun.members[member].parent;
    if (parent != member) line += fmt::format("; member {} copies {}", member, parent);
  }
  return line;
}

std::string line_about(const Study& study, const TimePassed& /*passed*/) {
  return fmt::format("study.time has passed, so the search ends after {}",
                     format_duration(study.seconds()));
}

/// Empty if it is not worth one.
std::string line_for(const Study& study, const Record& record) {
  return std::visit(
      [&](const auto& each) -> std::string {
        if constexpr (requires { line_about(study, each); }) return line_about(study, each);
        return "";
      },
      record);
}

bool is_beginning(const Record& record) {
  return std::holds_alternative<TrialBegun>(record) || std::holds_alternative<RunBegun>(record) ||
         std::holds_alternative<GenerationBegun>(record);
}

/// The dashboard reads an attached study's trials from this copy of its journal.
void share_journal(Reporter& reporter, std::string_view lines) {
  constexpr std::size_t kPiece = 8000;
  while (!lines.empty()) {
    const std::size_t size = lines.find('\n', std::min(kPiece, lines.size() - 1)) + 1;
    reporter.add_journal(std::string(lines.substr(0, size)));
    lines.remove_prefix(size);
  }
}

}  // namespace

StudyRunner::StudyRunner(Parts parts, JobEntry claimed)
    : parts_(std::move(parts)),
      claimed_(std::move(claimed)),
      is_cancelled_(claimed_.cancel),
      reporter_(parts_.broker, claimed_,
                {.cancelled =
                     [this] {
                       if (!is_cancelled_.exchange(true)) parts_.wake();
                     },
                 .lost =
                     [this](const std::string& why) {
                       losses_.post(why);
                       parts_.wake();
                     }}) {
  reporter_.begin_at(0);
}

void StudyRunner::begin() {
  Study& study = parts_.study;
  if (parts_.folder == nullptr) {
    log(fmt::format("learner {} {}", claimed_.status.learner_name,
                    claimed_.status.epoch > 1 ? "takes over" : "starts"));
    // Readers skip what an earlier epoch writes after that line, so all read the same journal.
    if (!reporter_.flush()) throw StudyLost("another learner has taken the study over");
    replay_journal(read_journal(parts_.broker, claimed_.job), claimed_.job.id, study);
  }
  study.take_over();
  pool_ = (study.settings().trains() ? job_pool : command_pool)(
      {parts_.broker, study, claimed_.job,
       parts_.folder != nullptr ? parts_.folder->path() : std::filesystem::path(), parts_.wake,
       [this](const std::string& line) { mention(line); }});
  if (parts_.folder != nullptr) share_journal(reporter_, parts_.folder->journal());
  has_begun_ = true;
}

void StudyRunner::turn() {
  if (const auto why = losses_.take(Clock::now())) throw StudyLost(*why);
  if (!has_begun_) begin();
  Study& study = parts_.study;
  const Time now = Clock::now();
  study.add_seconds(seconds(now - std::exchange(counted_, now)));
  pool_->poll();
  if (study.is_halted() && !is_cancelled_) cancel();
  if (is_cancelled_) study.halt();
  // Until all have answered the roll call, each turn may find room for more.
  const bool is_early = study.settings().concurrency == 0 && !parts_.roster.is_complete();
  if (now >= next_look_ || is_early) look_around();
  study.fill(concurrency_);

  keep_records(/*only_beginnings=*/true);
  obey_orders();
  pool_->store();
  keep_records(/*only_beginnings=*/false);
  // Nothing else would say that a trial could not be launched, or that a generation has been kept.
  if (study.can_begin(concurrency_)) parts_.wake();
}

bool StudyRunner::is_settled() const {
  return parts_.study.orders().empty() && parts_.study.records().empty();
}

void StudyRunner::cancel() {
  // So that nobody takes over runs that are being stopped.
  mark_job(parts_.broker, claimed_.job.id, JobMark::cancel);
  is_cancelled_ = true;
}

void StudyRunner::look_around() {
  const Study& study = parts_.study;
  const Timing& timing = parts_.broker.timing();
  const bool knows_all = parts_.roster.is_complete();
  const std::vector<wire::PresenceT> fleet = parts_.roster.members();
  const StudySettings& settings = study.settings();
  const int room = pool_->room(fleet);
  concurrency_ =
      settings.concurrency > 0 ? settings.concurrency : std::max(1, room / settings.seeds);
  waiting_ = knows_all ? pool_->waiting(fleet) : Waiting();
  if (waiting_.why.empty() && study.is_halted()) waiting_.why = "its trials are stopping";
  notes_.clear();
  if (const std::string missing = study.missing_metric();
      !missing.empty() && Clock::now() - began_ > timing.silence()) {
    notes_.push_back(missing);
  }
  if (knows_all && settings.pruner != PrunerKind::none && room > 0 && room < settings.seeds) {
    notes_.push_back(
        fmt::format("there is room for {} at once, and a trial is judged only once all its {} have "
                    "run that far, so pruning saves little",
                    counted(room, "run"), settings.seeds));
  }
  reporter_.change([&](wire::JobStatusT& status) { describe(status); });
  if (parts_.folder != nullptr && Clock::now() - began_ > timing.silence()) {
    parts_.folder->write_best(study);
  }
  mentions_ = 0;
  next_look_ = Clock::now() + timing.heartbeat() / 4;
}

void StudyRunner::keep_records(bool only_beginnings) {
  std::deque<Record>& records = parts_.study.records();
  const auto end = only_beginnings
                       ? std::stable_partition(records.begin(), records.end(), is_beginning)
                       : records.end();
  const std::vector<Record> kept(std::make_move_iterator(records.begin()),
                                 std::make_move_iterator(end));
  records.erase(records.begin(), end);
  if (kept.empty()) return;
  if (parts_.folder != nullptr) {
    parts_.folder->add(kept, parts_.study);
    std::string lines;
    for (const Record& record : kept) lines += journal_line(record);
    share_journal(reporter_, lines);
  } else {
    for (const Record& record : kept) reporter_.add_journal(journal_line(record));
    is_journal_behind_ |= only_beginnings;
  }
  const StudySettings& settings = parts_.study.settings();
  for (const Record& record : kept) {
    const std::string line = mentions_ < kMaxMentions ? line_for(parts_.study, record) : "";
    if (!line.empty()) mention(line);
    if (const auto* single = std::get_if<RunEnded>(&record)) pool_->release(single->run);
    const auto* ended = std::get_if<TrialEnded>(&record);
    if (ended == nullptr) continue;
    for (int repeat = 0; repeat < settings.seeds; ++repeat) {
      pool_->release(settings.run_of(ended->trial, repeat));
    }
  }
}

void StudyRunner::obey_orders() {
  // A driver that takes over must know the parameters of every run that it finds.
  if (is_journal_behind_ && !reporter_.flush()) throw StudyLost("the study is another's now");
  is_journal_behind_ = false;
  for (std::deque<RunOrder>& orders = parts_.study.orders(); !orders.empty(); orders.pop_front()) {
    const auto [kind, run] = orders.front();
    if (kind == RunOrder::Kind::launch) {
      pool_->launch(run);
    } else if (kind == RunOrder::Kind::stop || parts_.study.settings().trains()) {
      // A job that is stopped saves a checkpoint anyway.
      pool_->stop(run);
    } else {
      finishing_.emplace_back(Clock::now() + parts_.broker.timing().silence(), run);
    }
  }
  for (; !finishing_.empty() && finishing_.front().first <= Clock::now(); finishing_.pop_front()) {
    pool_->stop(finishing_.front().second);
  }
}

void StudyRunner::log(const std::string& line) {
  parts_.before_saying();
  reporter_.log(line);
}

void StudyRunner::mention(const std::string& line) {
  if (++mentions_ <= kMaxMentions) log(line);
}

void StudyRunner::describe(wire::JobStatusT& status) const {
  const Study& study = parts_.study;
  status.name = study.settings().name;
  status.waiting = waiting_.why;
  status.blocked = waiting_.blocked;
  status.working = waiting_.working;
  status.notes = notes_;
  if (!has_begun_) return;
  if (status.working.empty() && !study.is_over()) status.working = stage_of(study);
  status.seconds = study.seconds();
  status.study = boxed(progress_of(study));
}

wire::JobStatusT StudyRunner::write_last(wire::JobState state, const StudyFailure& failure) {
  reporter_.stop();
  waiting_ = {};
  notes_.clear();
  wire::JobStatusT last;
  reporter_.change([&](wire::JobStatusT& status) {
    describe(status);
    status.state = state;
    status.error = failure.error;
    status.bad_input = failure.bad_input;
    last = status;
  });
  reporter_.flush();
  return last;
}

wire::JobStatusT StudyRunner::conclude() {
  const Study& study = parts_.study;
  if (parts_.folder != nullptr) parts_.folder->finish(study);
  pool_->close();
  const std::optional<StudyFailure> failure = study.failure();
  wire::JobState state = study.has_more() ? wire::JobState::cancelled : wire::JobState::done;
  if (failure) state = wire::JobState::failed;
  wire::JobStatusT status = write_last(state, failure.value_or(StudyFailure()));
  if (parts_.folder != nullptr) mark_job(parts_.broker, claimed_.job.id, JobMark::fetched);
  return status;
}

void StudyRunner::leave() { write_last(wire::JobState::queued, {}); }

void StudyRunner::fail(const std::string& error) {
  stop_trials(parts_.broker, claimed_.job.id);
  write_last(wire::JobState::failed, {error});
}

}  // namespace rollq
