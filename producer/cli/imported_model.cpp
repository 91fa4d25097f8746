#include "producer/cli/imported_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <map>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/process.h"
#include "lib/core/swept_folder.h"
#include "lib/core/text.h"
#include "lib/hosted/python_files.h"
#include "producer/cli/policy_commands.h"
#include "producer/submission/local_description.h"

namespace rollq {
namespace {

constexpr const char* kImportScript =
    "import sys; sys.path.insert(0, sys.argv[1]); from rollq_host.sb3_import import main; main()";

std::string interpreter_named(const std::string& python) {
  if (holds(python, '/')) return python;
  const std::string name = python.empty() ? "python3" : python;
  if (const auto found = find_program(name, {})) return found->string();
  throw InputError(fmt::format(
      "there is no {} on PATH; name a Python that has stable-baselines3 with --set env.python=PATH",
      printable(name)));
}

/// The script leaves result.json in `folder`, and a file for each array that this lists.
Json run_import_script(const std::filesystem::path& folder, const Json& request,
                       const std::string& python) {
  for (const PythonFile& file : python_files()) {
    std::filesystem::create_directories((folder / file.path).parent_path());
    write_file(folder / file.path, bytes_of(file.text));
  }
  ChildProcess child({.arguments = {interpreter_named(python), "-c", kImportScript, folder},
                      .input = json_text(request),
                      .output = folder / "output.txt"});
  const Pulse note = note_of_waiting("to read the model");
  std::optional<int> ending;
  while (!(ending = child.wait_until(Clock::now() + std::chrono::milliseconds(200)))) note(true);
  if (*ending == 0) return Json::parse(text_of(read_file(folder / "result.json")));
  const Bytes output = read_file(folder / "output.txt");
  throw Error(
      fmt::format("Python {} while it read the model:\n{}", describe_ending(*ending),
                  text_of(ByteView(output).last(std::min<std::size_t>(output.size(), 2000)))));
}

Columns arrays_listed_in(const Json& result, const std::filesystem::path& folder) {
  const std::map<std::string, DType> types{{"uint8", DType::u8},
                                           {"int64", DType::i64},
                                           {"float32", DType::f32},
                                           {"float64", DType::f64}};
  Columns arrays;
  for (const auto& [name, form] : result.at("arrays").items()) {
    Column column(types.at(form.at("dtype").get<std::string>()), form.at("shape").get<Shape>());
    const Bytes content = read_file(folder / name);
    if (content.size() != column.bytes().size()) {
      throw Error(fmt::format("{} was cut short; is the disk full?", (folder / name).string()));
    }
    std::ranges::copy(content, column.bytes().begin());
    arrays.set(name, std::move(column));
  }
  return arrays;
}

}  // namespace

ImportedModel read_sb3_model(const std::string& file, const ImportOptions& source, const Seat& seat,
                             const std::string& python) {
  const SweptFolder folder;
  const Json request{{"model", file},
                     {"vec_normalize", source.vec_normalize},
                     {"has_no_vec_normalize", source.has_no_vec_normalize},
                     {"observation_space", space_value(seat.spaces().observation)},
                     {"action_space", space_value(seat.spaces().action)},
                     {"image", seat.observation.is_image()},
                     {"frames", seat.frame_stack}};
  const Json result = run_import_script(folder.path(), request, python);
  if (result.contains("error")) {
    throw InputError(fmt::format("{}: {}", file, result.at("error").get<std::string>()));
  }
  const Columns arrays = arrays_listed_in(result, folder.path());
  return {.settings = result.at("settings").get<std::string>(),
          .notes = result.at("notes").get<std::vector<std::string>>(),
          .state = arrays.under("state."),
          .observations = arrays.at("observations"),
          .actions = arrays.at("actions")};
}

}  // namespace rollq
