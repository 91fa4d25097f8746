#include "consumer/commands/attempt.h"

#include <numeric>

#include "consumer/commands/supervised_program.h"
#include "lib/broker/resources.h"
#include "lib/command/command_settings.h"
#include "lib/command/shipping.h"
#include "lib/core/duration.h"
#include "lib/core/memory.h"
#include "lib/core/program.h"

namespace rollq {
namespace {

/// With less, a disk counts as full.
constexpr std::int64_t kMinRoom = std::int64_t{256} << 10;

std::int64_t room_in(const std::filesystem::path& folder) {
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
  // Some network and FUSE file systems keep no count.
  return unknown || space.capacity == 0 ? INT64_MAX : static_cast<std::int64_t>(space.available);
}

}  // namespace

Attempt::Attempt(CommandHost& host, const wire::CommandT& command)
    : host_(host),
      command_(command),
      folder_(host.new_attempt_folder()),
      working_folder_(command.folder.empty() ? folder_ / "files"
                                             : std::filesystem::path(command.folder)),
      output_(folder_, command) {
  std::filesystem::create_directories(folder_);
  std::filesystem::create_directory(output_.folder());
  if (command.folder.empty()) std::filesystem::create_directory(working_folder_);
}

Attempt::~Attempt() {
  stop();
  while (supervisor_ && !supervisor_->wait_for(std::chrono::seconds(1))) {
  }
  remove_folder(folder_);
}

bool Attempt::is_disk_full() const { return room_in(folder_) < kMinRoom; }

void Attempt::require_room(std::int64_t bytes) const {
  const std::int64_t room = room_in(folder_);
  if (room - kMinRoom >= bytes) return;
  throw Error(
      fmt::format("{} has {} free, and it needs {}; give the worker a TMPDIR with more room",
                  folder_.parent_path().parent_path().string(), format_bytes(room),
                  format_bytes(bytes + kMinRoom)));
}

void Attempt::fetch_files(BlobStore& blob_store, const std::function<void()>& on_part) {
  require_room(0);
  if (!command_.bundle) return;
  const auto with_file = [&](const wire::BlobRefT& blob, const FileCache::WithFile& use) {
    host_.cache().lend(
        blob, [&](const auto& file) { blob_store.get_file(blob, file, on_part); }, use, on_part);
  };
  wire::FileBundleT bundle;
  with_file(*command_.bundle, [&](const auto& file) {
    bundle = decode_bundle(InputFile(file).read_at(0, kMaxTransferBytes));
  });
  require_room(std::reduce(bundle.sizes.begin(), bundle.sizes.end()));
  std::vector<wire::BlobRefT> small_files;
  for (std::size_t index = 0; index < bundle.paths.size(); ++index) {
    const std::int64_t size = bundle.sizes[index];
    if (size > 0 && std::cmp_less_equal(size, kLargestPart))
      small_files.push_back(blob_of_file(bundle, index));
  }
  host_.cache().fill(small_files, [&](auto wanted, const auto& store) {
    blob_store.get_each(wanted, store, on_part);
  });
  // Copies, since a program may change its files.
  working_folder_ = lay_out(bundle, folder_ / "files", [&](std::size_t index, const auto& target) {
    on_part();
    std::filesystem::remove(target);
    with_file(blob_of_file(bundle, index),
              [&](const auto& file) { std::filesystem::copy_file(file, target); });
  });
}

std::vector<std::string> Attempt::variables(const wire::ReportT& report) const {
  const int threads = std::max(1, (command_.demand.millicpus() + kWhole - 1) / kWhole);
  std::vector<std::string> all = {
      fmt::format("PWD={}", working_folder_.string()), fmt::format("ROLLQ_JOB={}", command_.job),
      fmt::format("ROLLQ_ATTEMPT={}", report.attempt),
      fmt::format("ROLLQ_DIR={}", output_.folder().string()),
      fmt::format("ROLLQ_METRICS={}", output_.metrics_file().string()),
      fmt::format("ROLLQ_CPUS={}", threads),
      fmt::format("ROLLQ_GPU_SHARE={:g}", 1.0 * command_.demand.milligpus() / kWhole),
      fmt::format("CUDA_VISIBLE_DEVICES={}", report.device),
      // Or Python would keep its output back, as it does from any pipe.
      "PYTHONUNBUFFERED=1"};
  for (const char* library : {"OMP", "MKL", "OPENBLAS", "NUMEXPR"}) {
    all.push_back(fmt::format("{}_NUM_THREADS={}", library, threads));
  }
  if (writes_to_terminal(command_)) {
    // Nobody is at that terminal to see colours, or to turn a pager's pages.
    all.insert(all.end(), {"TERM=dumb", "PAGER=cat", "GIT_PAGER=cat"});
  }
  for (const std::string& variable : command_.variables) {
    all.push_back(with_output_folder(variable, output_.folder().native()));
  }
  return all;
}

void Attempt::start(const wire::ReportT& report) {
  wire::CommandT ready;
  for (const std::string& argument : command_.arguments) {
    ready.arguments.push_back(with_output_folder(argument, output_.folder().native()));
  }
  ready.variables = variables(report);
  ready.folder = working_folder_;
  if (host_.settings().pins) ready.demand = command_.demand;
  ready.memory_limit = command_.memory_limit;
  ready.time_limit = command_.time_limit;
  ready.stall_limit = command_.stall_limit;
  ready.pattern = command_.pattern;
  supervisor_ = host_.borrow_supervisor();
  supervisor_->start(folder_, ready);
  silence_.restart();
}

void Attempt::stop() {
  if (supervisor_ && !std::exchange(is_stopping_, true)) supervisor_->stop();
}

bool Attempt::wait_for(Duration limit) {
  if (!supervisor_) return true;
  std::optional<wire::ReportT> ending = supervisor_->wait_for(limit);
  if (!ending) {
    output_.read_metrics();
    look_for_stall();
    return false;
  }
  ending_ = std::move(*ending);
  host_.return_supervisor(std::move(supervisor_));
  return true;
}

void Attempt::look_for_stall() {
  if (!(command_.stall_limit > 0) || is_stopping_) return;
  const std::int64_t activity = output_.activity();
  if (std::exchange(activity_, activity) != activity) silence_.restart();
  has_stalled_ = seconds(silence_.elapsed()) >= command_.stall_limit;
  if (has_stalled_) stop();
}

void Attempt::describe_ending(wire::ReportT& ended) {
  if (has_stalled_ && ending_.ending == wire::CommandEnding::stopped) {
    ending_.ending = wire::CommandEnding::stall_limit;
    ending_.exit_status = kExitAtLimit;
    ending_.error = fmt::format("gave no output and no metric for {}, its stall limit",
                                format_duration(command_.stall_limit));
  }
  ended.ending = ending_.ending;
  ended.exit_status = ending_.exit_status;
  ended.seconds = ending_.seconds;
  if (ending_.error.empty()) return;
  ended.error = fmt::format("on host {}, in {}, {} {}", ended.host, working_folder_.string(),
                            shortened(command_.arguments.front(), 500), ending_.error);
  if (const std::string words = output_.last_words(); !words.empty()) {
    ended.error += fmt::format("; it last said: {}", words);
  }
}

}  // namespace rollq
