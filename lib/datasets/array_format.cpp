// Parquet, NPZ, HDF5 and Minari. The child names a file's columns, hears which of them hold a part
// of a step, and sends those in blocks.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/datasets/array_cells.h"
#include "lib/datasets/formats.h"
#include "lib/env/env_settings.h"

namespace rollq::logs {
namespace {

/// As python/rollq_datasets/table.py calls them.
const char* role_of(Part part) {
  switch (part) {
    case Part::reward:
      return "reward";
    case Part::observation:
    case Part::mask:
      return "seen";
    case Part::terminated:
    case Part::truncated:
      return "flag";
    case Part::episode:
    case Part::agent:
      return "id";
    default:
      return "other";
  }
}

/// A key of [data] that says how to read observations goes before what a data set says of them.
bool describes_observations(const DataSettings& settings) {
  return !settings.columns.observation.empty() || !settings.observation_shape.empty() ||
         settings.states > 0 || settings.images || settings.frame_stack > 1;
}

class ArrayFile {
 public:
  ArrayFile(const LogFile& file, PythonChild& python, StepReader& steps)
      : name_(file.name), python_(python), steps_(steps), log_(steps.log()) {
    python_.work_on(name_);
    python_.send({{"read", file.reader}}, bytes_of(name_));
    facts_ = python_.receive();
    facts_.at("columns").get_to(paths_);
    std::vector<std::string> names;
    names.reserve(paths_.size());
    for (const auto& path : paths_) names.push_back(fmt::format("{}", fmt::join(path, ".")));
    columns_ = ColumnMap(std::move(names), steps.settings());
  }

  bool has_no_part() const { return columns_.parts_found() == 0; }

  /// Empty unless it holds the steps of one of several policies.
  std::string policy() const { return facts_.value("policy", ""); }

  void skip() {
    python_.send({{"wanted", nlohmann::json::array()}});
    python_.receive();
  }

  void read(const std::function<void(double)>& on_share) {
    if (!columns_.problem().empty()) {
      throw InputError(fmt::format("{}: {}", name_, columns_.problem()));
    }
    try {
      take_facts();
    } catch (const FormatError& error) {
      throw InputError(fmt::format("{}: {}", name_, error.what()));
    }
    ArrayCells cells(paths_, ask_for_columns());
    std::optional<std::string> begun;
    for (nlohmann::json block = python_.receive(); !block.empty(); block = python_.receive()) {
      const std::string section = block.at("section");
      if (std::exchange(begun, section) != section) {
        steps_.begin_file(section.empty() ? name_ : name_ + "/" + printable(section), Places::rows);
      }
      const std::int64_t first = block.at("first_row");
      const std::int64_t stride = block.at("is_one_row").get<bool>() ? 0 : 1;
      const std::size_t count = cells.load(block, python_.payload());
      for (std::size_t step = 0; step < count; ++step) {
        cells.move_to(step);
        steps_.add(cells, columns_, first + stride * static_cast<std::int64_t>(step));
      }
      on_share(block.at("share"));
    }
  }

 private:
  std::vector<std::size_t> ask_for_columns() {
    std::vector<std::size_t> sent;
    nlohmann::json wanted = nlohmann::json::array();
    for (std::size_t index = 0; index < kParts; ++index) {
      const auto part = static_cast<Part>(index);
      for (const std::size_t column : columns_.of(part)) {
        sent.push_back(column);
        wanted.push_back({column, role_of(part)});
      }
    }
    python_.send({{"wanted", wanted}});
    return sent;
  }

  void take_facts() {
    const DataSettings& settings = steps_.settings();
    if (facts_.contains("seat")) log_.take_seat_note(facts_["seat"]);
    if (facts_.contains("observation_space") && !describes_observations(settings)) {
      Space space = parse_space(facts_["observation_space"].get<std::string>());
      for (Space* leaf : space.leaves()) {
        leaf->channels_last = has_channels_last(leaf->shape, settings.channels);
      }
      take_space(std::move(space), log_.stated_observation);
    }
    if (facts_.contains("action_space") && settings.columns.action.empty()) {
      Space space = parse_space(facts_["action_space"].get<std::string>());
      drop_large_bounds(space, EnvSettings().unbounded_from);
      take_space(std::move(space), log_.stated_action);
    }
    for (const std::string& text : facts_.value("texts", std::vector<std::string>())) {
      std::string note = fmt::format("{} is text, and is left out", in_quotes(text));
      if (!holds(log_.notes, note)) log_.notes.push_back(std::move(note));
    }
  }

  static void take_space(Space space, std::optional<Space>& stated) {
    if (stated && !same_structure(space, *stated)) {
      throw FormatError(fmt::format("it has the space {}, and an earlier data set has {}",
                                    space.describe(), stated->describe()));
    }
    if (!stated) stated = std::move(space);
  }

  const std::string& name_;
  PythonChild& python_;
  StepReader& steps_;
  StagedLog& log_;
  nlohmann::json facts_;
  std::vector<std::vector<std::string>> paths_;
  ColumnMap columns_;
};

}  // namespace

void read_arrays(const LogFile& file, PythonChild& python, StepReader& steps,
                 std::set<std::string>& policies, const std::function<void(double)>& on_share) {
  ArrayFile arrays(file, python, steps);
  if (file.is_beside_text && arrays.has_no_part()) {
    steps.log().notes.push_back(
        fmt::format("left out {}, which has no column of a log", file.name));
    return arrays.skip();
  }
  if (const std::string own = arrays.policy(); !own.empty()) {
    policies.insert(in_quotes(own));
    steps.log().has_several_agents |= policies.size() > 1;
    const std::string& chosen = steps.settings().policy;
    if (chosen.empty() ? policies.size() > 1 : chosen != own) return arrays.skip();
  }
  arrays.read(on_share);
}

}  // namespace rollq::logs
