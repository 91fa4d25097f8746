#include "producer/submission/job_data.h"

#include <fcntl.h>
#include <sys/file.h>

#include <thread>

#include "lib/broker/blobs.h"
#include "lib/broker/storage.h"
#include "lib/core/file_streams.h"
#include "lib/core/files.h"
#include "lib/core/log.h"
#include "lib/core/memory.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/datasets/log_reader.h"
#include "lib/env/environment.h"
#include "lib/job/saved_spaces.h"
#include "lib/job/seat_model.h"
#include "lib/jobfile/job_checks.h"
#include "producer/submission/local_description.h"
#include "producer/submission/prefill.h"

namespace rollq {
namespace {

using OnDataProgress = std::function<void(const std::string&)>;

/// Less than this is sent too fast to be worth a line.
constexpr std::size_t kNotableDataBytes = 4'000'000;

double data_megabytes(std::int64_t bytes) { return static_cast<double>(bytes) / 1e6; }

/// Downloads the blob unless it is in `cache`. Other processes may be doing the same.
Bytes cached_blob(BlobStore& blob_store, const wire::BlobRefT& blob,
                  const std::filesystem::path& cache, const std::function<void()>& on_part,
                  const OnDataProgress& on_progress) {
  std::filesystem::create_directories(cache);
  const std::filesystem::path file = cache / blob.hash;
  {
    const Descriptor lock(open(cache.c_str(), O_RDONLY | O_CLOEXEC));
    while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      on_progress("another trial of its study is fetching the data");
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    if (!std::filesystem::exists(file)) {
      blob_store.get_file(blob, cache / "part", on_part);
      std::filesystem::rename(cache / "part", file);
    }
  }
  return read_file(file);
}

const char* key_of_logs(const JobSettings& settings) {
  return is_offline(settings) ? "data.train" : "train.prefill";
}

JobData read_whole_data(const JobSettings& settings, const Seat* known) {
  DataSettings files = settings.data;
  if (!is_offline(settings)) files.train = files.prefill;
  JobData data;
  try {
    data = read_data(files, known, key_of_logs(settings));
  } catch (const std::bad_alloc&) {
    throw_out_of_memory(
        fmt::format("the logs in {}; use fewer files, or fewer steps in a line", files.train));
  }
  // Values are bootstrapped past a time limit, and not past a true end.
  if (settings.algorithm->needs().rewards && !data.train.time_limit_doubt.empty()) {
    throw InputError(fmt::format("{}: {}", key_of_logs(settings), data.train.time_limit_doubt));
  }
  say_notes(data.train);
  return data;
}

Seat seat_of_logged_env(const JobSettings& settings, const EnvSpec& spec) {
  Seat seat = spec.seats.front();
  for (Seat other : spec.seats) {
    const std::string agent = std::exchange(other.agent, seat.agent);
    if (same_structure({.seats = {seat}}, {.seats = {other}})) continue;
    throw InputError(fmt::format(
        "the agents '{}' and '{}' of {} have different spaces, so it does not say which the logs "
        "are in; remove {}",
        seat.agent, agent, spec.id, is_offline(settings) ? "[env]" : "train.prefill"));
  }
  seat.agent = "agent";
  return seat;
}

JobData checked_prefill(const JobSettings& settings) {
  const EnvSpec env = describe_env_here(settings);
  const Seat seat = seat_of_logged_env(settings, env);
  JobData data = read_whole_data(settings, &seat);
  check_prefill(settings, data.train, env);
  say("replay starts with {} of {}", counted(static_cast<std::int64_t>(data.train.steps()), "step"),
      settings.data.prefill);
  return data;
}

}  // namespace

JobData checked_data(const JobSettings& settings, const Checkpoint* resumed) {
  if (!is_offline(settings)) return checked_prefill(settings);
  if (settings.evaluation.every > 0 && settings.data.test.empty()) {
    throw InputError(
        R"(an offline job is evaluated on logs; add test = "PATH" under [data], or set )"
        "evaluation.every to 0");
  }
  std::optional<Seat> known;
  if (resumed != nullptr) {
    known = only_seat(saved_spec(*resumed, settings));
  } else if (!settings.env.id.empty()) {
    known = seat_of_logged_env(settings, describe_env_here(settings));
  }
  JobData data = read_whole_data(settings, known ? &*known : nullptr);
  if (data.test) say_notes(*data.test);
  const Seat& seat = data.train.seat;
  model_for(seat, settings.model, /*critic=*/false);
  check_sizes(settings, seat);
  const Estimator best_by = settings.estimate.best_by;
  if (!seat.action.low.empty() && settings.algorithm->needs().rewards &&
      (best_by == Estimator::pdis || best_by == Estimator::wis)) {
    throw InputError(
        R"(continuous actions have only the estimate "dm"; set estimate.best_by to that)");
  }
  const bool estimates = data.test && settings.evaluation.every > 0 && seat.action.low.empty();
  if (estimates && !data.test->probability_fault.empty()) {
    throw InputError(fmt::format(
        "data.test: {}. An estimate needs the true probability of every action; to train without "
        "estimates, remove data.test",
        data.test->probability_fault));
  }
  return data;
}

void add_data(Submission& submission, const JobSettings& settings, const Checkpoint* resumed) {
  // A checkpoint holds what is left of train.prefill in its replay.
  if (!is_offline(settings) && (settings.data.prefill.empty() || resumed != nullptr)) return;
  const JobData data = checked_data(settings, resumed);
  submission.job.data_fingerprint = fingerprint_of(data);
  if (resumed != nullptr &&
      text_of(resumed->section(kDataSection)) != submission.job.data_fingerprint) {
    throw InputError(fmt::format(
        "a resumed run cannot change its data, and the steps in data.train ({}){} are not those "
        "that it started with. Put them back, or start a new run with model.init_from",
        settings.data.train,
        data.test ? fmt::format(" or data.test ({})", settings.data.test) : ""));
  }
  submission.data = encode_data(data);
  if (std::ssize(submission.data) > kMaxTransferBytes) {
    throw InputError(
        fmt::format("the logs take {:.0f} MB when compressed, and the limit for a job is 2 GiB; "
                    "use fewer files",
                    data_megabytes(std::ssize(submission.data))));
  }
  submission.job.data = boxed(blob_ref(submission.data));
}

void send_data(Broker& broker, const std::string& owner, const Submission& submission) {
  const wire::JobT& job = submission.job;
  if (!job.data || !job.data_owner.empty()) return;
  require_storage_for(broker, job.data->size, "the logs");
  if (submission.data.size() >= kNotableDataBytes) {
    say("sending {:.0f} MB of data to the broker", data_megabytes(job.data->size));
  }
  BlobStore::of_job(broker, owner).put(*job.data, submission.data);
}

JobData fetch_data(Broker& broker, const wire::JobT& job, const std::filesystem::path& cache,
                   const OnDataProgress& on_progress) {
  if (!job.data) throw InputError("the job names logs, but was submitted without its data");
  const std::string& owner = job.data_owner.empty() ? job.id : job.data_owner;
  if (!is_word(owner) || !is_word(job.data->hash)) {
    throw FormatError("damaged job: it does not say where its data is");
  }
  BlobStore blob_store = BlobStore::of_job(broker, owner);
  const std::string fetching =
      fmt::format("fetching {:.1f} MB of data from the broker", data_megabytes(job.data->size));
  bool has_begun = false;
  const auto on_part = [&] {
    if (std::exchange(has_begun, true)) return;
    say_line(fetching);
    on_progress(fetching);
  };
  try {
    return decode_data(cache.empty()
                           ? blob_store.get(*job.data, on_part)
                           : cached_blob(blob_store, *job.data, cache, on_part, on_progress));
  } catch (const MissingBlob&) {
    throw Error(fmt::format("its data is no longer in the broker with {}; submit it again", owner));
  }
}

}  // namespace rollq
