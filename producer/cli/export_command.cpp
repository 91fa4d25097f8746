#include <array>

#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/text.h"
#include "lib/run/run_folder.h"
#include "producer/cli/policy_commands.h"
#include "producer/cli/table.h"

namespace rollq {
namespace {

struct ExportedFile {
  std::string format;
  std::string path;
  Bytes (*encode)(const SeatedPolicy&);
  Bytes content;
};

/// A file in a run folder that no export wrote.
bool is_record_of_run(const std::filesystem::path& path) {
  const std::array kExportEndings{".onnx", ".safetensors", ".mlp"};
  std::error_code unreadable;
  if (holds(kExportEndings, path.extension()) || !std::filesystem::exists(path, unreadable)) {
    return false;
  }
  for (auto folder = path.parent_path(); folder.has_relative_path();
       folder = folder.parent_path()) {
    if (RunFolder::holds_run(folder)) return true;
  }
  return false;
}

/// A file is replaced by a rename, which would take the place of a device or a pipe too.
void check_destinations(const std::vector<ExportedFile>& files, const SavedPolicy& saved) {
  namespace fs = std::filesystem;
  const auto resolved = [](const fs::path& path) {
    std::error_code unreachable;
    const fs::path whole = fs::weakly_canonical(fs::absolute(path), unreachable);
    return unreachable ? path : whole;
  };
  std::vector<fs::path> taken;
  for (const ExportedFile& file : files) {
    const auto refuse = [&](std::string_view why) {
      throw InputError(fmt::format("--{} {}: {}", file.format, file.path, why));
    };
    const fs::path path = resolved(file.path);
    std::error_code unreadable;
    if (path == resolved(saved.checkpoint) || path.extension() == ".ckpt") {
      refuse("that is a checkpoint's name; give the file another");
    }
    if (holds(taken, path)) refuse("each format needs a file of its own");
    if (!path.has_filename() ||
        (fs::exists(path, unreadable) && !fs::is_regular_file(path, unreadable))) {
      refuse(fmt::format("that is not a plain file; name one, such as policy.{}", file.format));
    }
    if (is_record_of_run(path)) {
      refuse(
          fmt::format("that file belongs to a run; name another, such as policy.{}", file.format));
    }
    if (!fs::is_directory(path.parent_path(), unreadable)) {
      refuse("there is no such folder; make it first");
    }
    taken.push_back(path);
  }
}

}  // namespace

Output export_command(const Options& options, const ExportOptions& files) {
  std::vector<ExportedFile> wanted{{"onnx", files.onnx, onnx_file},
                                   {"safetensors", files.safetensors, safetensors_file},
                                   {"mlp", files.mlp, mlp_file}};
  std::erase_if(wanted, [](const ExportedFile& file) { return file.path.empty(); });
  if (wanted.empty()) {
    throw InputError("name a file to write, with --onnx FILE, --safetensors FILE or --mlp FILE");
  }
  const SavedPolicy saved = saved_policy(options);
  check_destinations(wanted, saved);
  // First all in memory, so that a format which refuses the model leaves no other file behind.
  for (ExportedFile& file : wanted) file.content = file.encode(saved.seated);

  Output output{saved.description};
  const auto& notes = saved.seated.notes;
  std::vector<TableRow> rows{
      {"checkpoint", fmt::format("{} (update {})", saved.checkpoint.string(), notes.at("updates"))},
      {"policy", fmt::format("{}: {}", notes.at("policy"), notes.at("model"))}};
  for (const ExportedFile& file : wanted) {
    write_file(file.path, file.content);
    output.data["files"][file.format] = file.path;
    rows.push_back({file.format,
                    fmt::format("{} ({})", file.path, counted(std::ssize(file.content), "byte"))});
    if (const Json& statistics = saved.description.at("normalizers"); !statistics.empty()) {
      const std::string beside = file.path + ".normalizers.json";
      write_file(beside, bytes_of(json_text(statistics) + "\n"));
      rows.push_back({"statistics", beside});
    }
  }
  output.text = render_table(rows);
  return output;
}

}  // namespace rollq
