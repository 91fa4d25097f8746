// A command as users state it, with the flags of `rollq run` or in a study's [trial] table.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/bundle/file_bundle.h"
#include "schema/command_generated.h"
#include "schema/job_generated.h"

namespace rollq {

/// In an argument or a variable, it stands for the attempt's output folder: users' {dir}.
constexpr char kOutputFolderMark = '\0';

/// Arguments and variables together.
constexpr std::size_t kLongestCommand = std::size_t{128} << 10;

/// A program that may run again is given up once it has been lost with so many workers, since it
/// may be what kills them.
constexpr int kLossesForgiven = 10;

/// schema/command.fbs says what each member means.
struct CommandSettings {
  std::vector<std::string> arguments;
  std::map<std::string, std::string> variables;
  std::vector<std::string> files;
  std::string folder;
  /// Unless stated: "gpu" if it asks for a GPU, else "cpu".
  std::string resource_class;
  /// Unless stated: one core, or in the class gpu one GPU. A GPU's share comes without a core.
  std::optional<double> cpus;
  std::optional<double> gpus;
  int priority = 0;
  std::int64_t memory_limit = 0;
  double time_limit = 0;
  double stall_limit = 0;
  double grace = 0;
  int retries = 0;
  int loss_retries = 0;
  std::string pattern;
  std::string pattern_metric;
};

/// "512M", "1.5GB" or "4096"; a K is 1,024. Throws InputError.
std::int64_t parse_bytes(std::string_view text);

/// Throws InputError for what no worker could run.
void check_runnable(const CommandSettings& settings);

/// Its `files`, and its program if that is given by a relative path. Throws InputError.
Packed files_of(const CommandSettings& settings, const std::filesystem::path& base);

wire::CommandT command_of(const CommandSettings& settings, const std::string& job,
                          std::int64_t task, const std::optional<wire::BlobRefT>& bundle);

/// Throws FormatError unless it can be read and run, and its names are safe in subjects.
wire::CommandT decode_command(ByteView bytes);

/// What a job's record says of one of its commands, which is enough to read its history. Of a
/// study's it is no more than that. Throws FormatError.
wire::CommandT stored_command(const wire::JobT& job, std::int64_t task = 0);

wire::RequirementsT requirements_of(const wire::CommandT& command);

/// As one would type it, with {dir}.
std::string command_line(const wire::CommandT& command);

/// `text` with `folder` for each mark.
std::string with_output_folder(std::string_view text, std::string_view folder);

}  // namespace rollq
