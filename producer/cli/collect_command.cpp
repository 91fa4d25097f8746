#include "producer/cli/collect_command.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include "lib/batch/rows.h"
#include "lib/broker/placement.h"
#include "lib/core/file_streams.h"
#include "lib/core/folders.h"
#include "lib/core/program.h"
#include "lib/core/setting_value.h"
#include "lib/core/text.h"
#include "lib/core/wire.h"
#include "lib/datasets/log_files.h"
#include "lib/datasets/parquet_writer.h"
#include "lib/job/policies.h"
#include "lib/jobfile/job_file.h"
#include "lib/model/policy.h"
#include "lib/run/samples.h"
#include "producer/cli/follower.h"
#include "producer/cli/job_view.h"
#include "producer/cli/local_fleet.h"
#include "producer/cli/policy_environment.h"
#include "producer/cli/table.h"
#include "producer/drivers/collection.h"
#include "producer/submission/submission.h"

namespace rollq {
namespace {

void refuse_idle_collect_keys(const std::vector<std::string>& overrides) {
  static const std::vector<std::string> kTables{"seed", "name", "priority", "env", "agents"};
  static const std::vector<std::string> kKeys{"train.backend",     "rollout.resource_class",
                                              "rollout.cpus",      "rollout.gpus",
                                              "rollout.max_tasks", "rollout.record_backlog"};
  for (const std::string& argument : overrides) {
    const SettingValue layer = parse_override(argument);
    const SettingValue& top = layer.items.at(0);
    if (holds(kTables, top.name)) continue;
    if (top.partial && holds(kKeys, top.name + "." + top.items.at(0).name)) continue;
    throw InputError(fmt::format("{}: this key has no effect on a collection; these do: {}, {}",
                                 layer.origin, fmt::join(kTables, ", "), fmt::join(kKeys, ", ")));
  }
}

/// The highest logit is the likeliest action, so logits can stand in for action values.
Bytes with_exploration(ByteView encoded, double epsilon) {
  Policy policy = decode_policy(encoded);
  if (!policy.model.has_one_choice()) {
    throw InputError(
        fmt::format("--epsilon needs one discrete action, and the policy '{}' has {}; leave it "
                    "out to draw actions from the policy",
                    policy.name, describe_spaces(policy.model)));
  }
  policy.with_critic = false;
  if (!policy.model.has_action_values()) policy.model.head() = Head::action_values;
  policy.exploration = static_cast<float>(epsilon);
  return encode_policy(policy);
}

Checkpoint policies_to_collect_with(const Checkpoint& saved, const JobSettings& job,
                                    const CollectOptions& acting) {
  Checkpoint policies{.updates = saved.updates};
  for (const PolicySlot& slot : policy_slots(job, saved.updates)) {
    if (slot.section.empty()) continue;
    const Bytes& policy = saved.section(slot.section);
    policies.sections[slot.section] =
        slot.trains && acting.epsilon ? with_exploration(policy, *acting.epsilon) : policy;
  }
  return policies;
}

/// It gets its name only when it is whole, and never replaces another file.
class CollectedFile {
 public:
  explicit CollectedFile(const std::filesystem::path& out) : path_(out) {
    std::error_code error;
    if (out.empty()) throw InputError("--out is empty; name the file to write");
    if (!out.has_filename() || std::filesystem::is_directory(out, error)) path_ /= "episodes.json";
    if (std::filesystem::exists(std::filesystem::symlink_status(path_, error))) {
      throw InputError(
          fmt::format("{} already exists; remove it, or choose another --out", path_.string()));
    }
    partial_ = path_.parent_path() / fmt::format(".rollq-collect-{}.partial", getpid());
    made_ = make_missing_folders(path_.parent_path());
    try {
      file_.emplace(partial_);
    } catch (const Error& failure) {
      remove_if_empty(made_);
      throw InputError(fmt::format("{}; choose another --out", failure.what()));
    }
  }

  CollectedFile(const CollectedFile&) = delete;
  CollectedFile& operator=(const CollectedFile&) = delete;

  ~CollectedFile() {
    if (is_whole_) return;
    std::error_code left_behind;
    std::filesystem::remove(partial_, left_behind);
    remove_if_empty(made_);
  }

  const std::filesystem::path& path() const { return path_; }
  void write(ByteView bytes) { file_->write(bytes); }

  void finish() {
    is_whole_ = true;
    flush_to_disk(partial_);
    std::error_code error;
    if (std::filesystem::exists(path_, error)) error = std::make_error_code(std::errc::file_exists);
    if (!error) std::filesystem::rename(partial_, path_, error);
    if (!error) return;
    throw Error(fmt::format("cannot write {}: {}; the episodes are in {}", path_.string(),
                            error.message(), partial_.string()));
  }

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  std::vector<std::filesystem::path> made_;
  std::optional<OutputFile> file_;
  bool is_whole_ = false;
};

/// Making it checks all that can be checked.
class CollectRun {
 public:
  CollectRun(const Options& options, const CollectOptions& acting)
      : episodes_(options.episodes.value()),
        wait_limit_(wait_limit_of(options, Patience::endless)),
        profile_(configured_broker(options)),
        broker_flags_(flags_for_broker(options, profile_)) {
    CheckpointFile file = read_checkpoint(chosen_checkpoint(options));
    Checkpoint& saved = file.checkpoint;
    refuse_idle_collect_keys(options.overrides);
    JobSettings run = parse_stored_job(saved.settings, file.path.string(), options.overrides);
    move_into_environment(saved, run);
    settings_ = collection_job(run, episodes_, std::filesystem::absolute(options.out));
    submission_ = collection_submission(
        settings_, {policies_to_collect_with(saved, settings_, acting), episodes_, acting.greedy},
        run.env.source ? run.env.source->sealed : Bytes());
    if (!profile_) {
      JobSettings spread = settings_;
      spread.rollout.lanes = std::min(kCollectionWindow, episodes_);
      plan_ = plan_local_run(spread, options);
    }
    if (logs::extension_of(options.out) == ".parquet") start_parquet(options.out);
    // From here on there is something to clear up, so a signal must not just end the process.
    signals_.emplace();
    file_.emplace(options.out);
    checkpoint_ = fmt::format("{} (update {})", file.path.string(), saved.updates);
  }

  Output run() {
    RunLink link(profile_, plan_, signals_.value(), wait_limit_);
    Client& client = link.client();
    client.patiently([&] { submit(client.broker(), submission_); });
    say("{} is submitted, to collect {}", job(), counted(episodes_, "episode"));
    SampleFeed feed(client.broker(), job(), 0);
    Follower follower(client, job(), [&](const wire::JobStatusT&) { take_from(feed, client); });
    wire::JobStatusT status;
    try {
      status = follower.follow();
    } catch (...) {
      abandon(client.broker());
      throw;
    }
    client.patiently([&] { mark_job(client.broker(), job(), JobMark::fetched); });
    return finish(status);
  }

 private:
  const std::string& job() const { return submission_.job.id; }

  void start_parquet(const std::string& out) {
    if (std::ranges::count(settings_.policies, true, &PolicySettings::train) > 1) {
      throw InputError(
          "a Parquet file holds the steps of one policy, and this run trains several; give --out a "
          "name that ends in .json");
    }
    parquet_.emplace(out);
  }

  void write(std::span<const PolicyRows> parts) {
    if (parquet_) return file_->write(parquet_->add(parts.front(), /*whole_episodes=*/true));
    file_->write(bytes_of(rllib_lines(parts, /*whole_episodes=*/true)));
  }

  void take_from(SampleFeed& feed, Client& client) {
    while (std::optional<SampleChunk> chunk = feed.next()) {
      for (std::size_t batch = 0; batch < chunk->batches.size(); ++batch) {
        // A learner that took over may repeat some.
        if (std::cmp_not_equal(chunk->first_update + batch, tasks_ + 1)) continue;
        for (Columns& rows : chunk->batches[batch]) number_episodes(rows);
        write(sample_parts(settings_, *chunk, batch));
        ++tasks_;
      }
      feed.release();
      // Workers may well be faster than the writing, and then this loop is all that runs.
      client.throw_if_interrupted();
      if (Clock::now() - told_ >= client.broker().timing().silence()) tell_progress();
    }
    if (feed.missed() > 0) throw Error("some of its episodes were fetched to another place");
  }

  void tell_progress() {
    told_ = Clock::now();
    say("{} of {} are written",
        with_commas(std::min<std::int64_t>(tasks_ * settings_.rollout.envs, episodes_)),
        counted(episodes_, "episode"));
  }

  /// From 0. One that follows a crash of its environment is numbered past the others.
  void number_episodes(Columns& rows) const {
    if (rows.empty()) return;
    constexpr std::int64_t kCounts = std::int64_t{1} << row::kEpisodeCountBits;
    Column numbers = rows.at(row::kEpisode);
    for (std::int64_t& number : numbers.as<std::int64_t>()) {
      number = number / kCounts + number % kCounts * episodes_;
    }
  }

  /// Nobody else would take its episodes.
  void abandon(Broker& broker) const {
    try {
      mark_job(broker, job(), JobMark::cancel);
      mark_job(broker, job(), JobMark::fetched);
    } catch (const UnavailableError&) {
      if (profile_)
        say("{0} may still be in the broker; end it with `rollq cancel {0}{1}`", job(),
            broker_flags_);
    }
  }

  Output finish(const wire::JobStatusT& status) {
    if (status.state != wire::JobState::done) {
      const std::string why = status.error.empty() ? "it was cancelled" : status.error;
      const std::string message = fmt::format("{} collected nothing: {}", job(), why);
      if (status.bad_input) throw InputError(message);
      throw Error(message);
    }
    if (tasks_ != settings_.stop.updates) throw Error("the broker has lost some of the episodes");
    if (parquet_) file_->write(parquet_->finish());
    file_->finish();
    const std::string out = file_->path().string();
    return {{{"job", job()},
             {"status", state_name(status.state)},
             {"episodes", episodes_},
             {"steps", status.steps},
             {"return_mean", status.return_mean ? Json(*status.return_mean) : Json()},
             {"seconds", status.seconds},
             {"out", out}},
            render_table({{"checkpoint", checkpoint_},
                          {"episodes", with_commas(episodes_)},
                          {"steps", with_commas(status.steps)},
                          {"return", shown_return(status.return_mean)},
                          {"out", out}})};
  }

  int episodes_;
  std::optional<Duration> wait_limit_;
  std::optional<Profile> profile_;
  std::string broker_flags_;
  JobSettings settings_;
  Submission submission_;
  LocalPlan plan_;
  std::optional<StopSignals> signals_;
  std::optional<CollectedFile> file_;
  std::optional<ParquetWriter> parquet_;
  std::string checkpoint_;
  /// The tasks whose episodes are written.
  std::int64_t tasks_ = 0;
  Time told_ = Clock::now();
};

}  // namespace

Output collect_command(const Options& options, const CollectOptions& acting) {
  // CLI11 lets NaN through a range.
  if (acting.epsilon && !(*acting.epsilon >= 0 && *acting.epsilon <= 1)) {
    throw InputError(fmt::format("--epsilon is a chance from 0 to 1, not {}", *acting.epsilon));
  }
  return CollectRun(options, acting).run();
}

}  // namespace rollq
