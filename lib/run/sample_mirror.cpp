#include "lib/run/sample_mirror.h"

#include <charconv>
#include <sstream>

#include "lib/broker/job_store.h"
#include "lib/core/files.h"
#include "lib/core/log.h"
#include "lib/run/run_folder.h"

namespace rollq {
namespace {

constexpr std::string_view kSampleMarkFile = ".rollq-samples";
constexpr std::string_view kSampleFilePrefix = "update-";
/// Copies are made final, and leave the broker, after so many chunks at the latest.
constexpr std::int64_t kChunksInCommit = 64;
constexpr auto kCopyingReminder = std::chrono::seconds(5);

struct SampleMark {
  std::string job;
  std::int64_t taken = 0;
  std::string run_folder;
};

SampleMark sample_mark_in(const std::filesystem::path& folder) {
  constexpr std::size_t kLargestMark = 16'384;
  SampleMark mark;
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(folder / kSampleMarkFile, unreadable)) return mark;
  const Bytes content = read_file(folder / kSampleMarkFile, kLargestMark);
  std::istringstream text{std::string(text_of(content))};
  std::getline(text >> mark.job >> mark.taken >> std::ws, mark.run_folder, '\0');
  return mark;
}

std::int64_t chunks_taken(const std::filesystem::path& folder, const std::string& job) {
  const SampleMark mark = sample_mark_in(folder);
  return mark.job == job ? mark.taken : 0;
}

std::string sample_stem(std::int64_t update) {
  return fmt::format("{}{:08}", kSampleFilePrefix, update);
}

/// 0 for a file that write_batch did not name.
std::int64_t update_of_sample_file(const std::filesystem::path& file) {
  const std::string name = file.filename();
  std::int64_t update = 0;
  if (!name.starts_with(kSampleFilePrefix)) return 0;
  std::from_chars(name.data() + kSampleFilePrefix.size(), name.data() + name.size(), update);
  const std::string stem = sample_stem(update);
  const bool is_parquet = name.starts_with(stem + ".") && name.ends_with(".parquet");
  return name == stem + ".json" || is_parquet ? update : 0;
}

/// A checkpoint can be named before the count of updates has been reported.
std::int64_t updates_reached(const wire::JobStatusT& status) {
  return std::max(status.updates,
                  status.checkpoints.empty() ? 0 : status.checkpoints.back()->updates);
}

std::vector<std::filesystem::path> make_sample_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::vector<std::filesystem::path> missing;
  for (auto path = folder; !path.empty() && !std::filesystem::exists(path, error) && !error;
       path = path.parent_path()) {
    missing.push_back(path);
  }
  std::filesystem::create_directories(folder, error);
  if (!error) return missing;
  throw InputError(fmt::format("rollout.record: cannot make the folder {}: {}", folder.string(),
                               error.message()));
}

}  // namespace

SampleMirror::SampleMirror(Broker& broker, const std::filesystem::path& folder, std::string job,
                           JobSettings settings, const std::filesystem::path& run_folder,
                           const std::string& resumed_job)
    : folder_(folder),
      job_(std::move(job)),
      settings_(std::move(settings)),
      run_folder_(run_folder.empty() ? run_folder : std::filesystem::absolute(run_folder)),
      parquet_(settings_.rollout.record_format == RecordFormat::parquet
                   ? std::make_unique<ParquetWriter>("rollout.record_format")
                   : nullptr),
      made_(make_sample_folder(folder)),
      lock_(folder),
      taken_(chunks_taken(folder, job_)),
      feed_(broker, job_, taken_) {
  for (const std::filesystem::path& file : entries_of(folder)) {
    last_update_ = std::max(last_update_, update_of_sample_file(file));
  }
  const SampleMark mark = sample_mark_in(folder);
  // A copy of a run folder has its job's id, but no claim to its samples while it is still there.
  std::error_code absent;
  const bool is_elsewhere = RunFolder::holds_run(mark.run_folder) &&
                            !std::filesystem::equivalent(mark.run_folder, run_folder, absent);
  if (mark.job == job_ && is_elsewhere) run_folder_ = mark.run_folder;
  const bool goes_on = !resumed_job.empty() && mark.job == resumed_job && !is_elsewhere;
  if (last_update_ == 0 || mark.job == job_ || goes_on) return;
  throw InputError(
      fmt::format("{} holds the samples of another run; move them away, or choose another folder "
                  "with --set rollout.record=DIR",
                  folder.string()));
}

std::unique_ptr<SampleMirror> SampleMirror::of_job(Broker& broker, const std::string& job,
                                                   const JobSettings& settings,
                                                   const std::filesystem::path& run_folder) {
  std::filesystem::path folder = settings.rollout.record;
  if (folder.empty()) return nullptr;
  if (sample_mark_in(folder).job != job) folder = run_folder / "samples";
  say("its samples go to {}", folder.string());
  return std::make_unique<SampleMirror>(broker, folder, job, settings, run_folder);
}

void SampleMirror::write_mark() const {
  write_file(folder_ / kSampleMarkFile,
             bytes_of(fmt::format("{} {}\n{}", job_, taken_, run_folder_.string())));
  flush_to_disk(folder_);
}

void SampleMirror::drop_after(std::int64_t update) {
  if (last_update_ <= update) return;
  for (const std::filesystem::path& file : entries_of(folder_)) {
    std::error_code error;
    if (update_of_sample_file(file) > update) std::filesystem::remove(file, error);
    if (error) throw Error(fmt::format("cannot remove {}: {}", file.string(), error.message()));
  }
  last_update_ = update;
}

void SampleMirror::copy(const SampleChunk& chunk) {
  // Files are never there without a mark that says whose they are.
  if (last_update_ == 0) write_mark();
  if (chunk.first_update > last_update_ + 1) {
    say("{} lacks the samples of updates {} to {}", folder_.string(), last_update_ + 1,
        chunk.first_update - 1);
  }
  // A job that went back to a checkpoint samples those batches anew.
  drop_after(chunk.first_update - 1);
  for (std::size_t batch = 0; batch < chunk.batches.size(); ++batch) {
    const std::int64_t update = chunk.first_update + static_cast<std::int64_t>(batch);
    write_batch(update, sample_parts(settings_, chunk, batch));
    last_update_ = update;
  }
}

void SampleMirror::write_batch(std::int64_t update, std::span<const PolicyRows> parts) {
  const bool whole_episodes = settings_.rollout.batch_mode == BatchMode::complete_episodes;
  const std::string stem = folder_ / sample_stem(update);
  if (!parquet_) return write_file(stem + ".json", bytes_of(rllib_lines(parts, whole_episodes)));
  for (const PolicyRows& part : parts) {
    if (part.rows.empty()) continue;
    Bytes content = parquet_->add(part, whole_episodes);
    std::ranges::copy(parquet_->finish(), std::back_inserter(content));
    write_file(fmt::format("{}{}{}.parquet", stem, part.policy.empty() ? "" : ".", part.policy),
               content);
  }
}

void SampleMirror::catch_up(const wire::JobStatusT& status) {
  Time told = Clock::now();
  for (bool has_more = true; has_more;) {
    const std::optional<SampleChunk> chunk = feed_.next();
    if (chunk) copy(*chunk);
    if (Clock::now() - told > kCopyingReminder) {
      told = Clock::now();
      say("writing samples: at update {} of {}", last_update_, updates_reached(status));
    }
    // With samples from beyond the status it can stop, or a fast job would keep it here for ever.
    has_more = chunk && (has_ended(status) || chunk->epoch < status.epoch ||
                         last_update_ <= updates_reached(status));
    if (has_more && feed_.position() < taken_ + kChunksInCommit) continue;
    if (feed_.position() > taken_) {
      taken_ = feed_.position();
      write_mark();
    }
    feed_.release();
  }
  if (feed_.missed() > 0 && !std::exchange(has_told_of_gap_, true)) {
    say("{} lacks some of the job's samples, as they had been fetched to another folder",
        folder_.string());
  }
  // Batches that were under way at the end were never learnt from.
  if (has_ended(status) && (feed_.position() > 0 || status.state == wire::JobState::done)) {
    drop_after(std::max(updates_reached(status), feed_.began_at()));
  }
}

void SampleMirror::discard() const {
  if (last_update_ > 0 || made_.empty()) return;
  std::error_code left_behind;
  std::filesystem::remove(folder_ / kSampleMarkFile, left_behind);
  remove_if_empty(made_);
}

}  // namespace rollq
