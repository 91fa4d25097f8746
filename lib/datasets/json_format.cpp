// RLlib's JSON, and plain JSON Lines.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/datasets/formats.h"
#include "lib/datasets/json_cells.h"
#include "lib/datasets/json_records.h"
#include "lib/datasets/seat_note.h"

namespace rollq::logs {
namespace {

constexpr std::size_t kMaxPoliciesListed = 100;

class JsonFile {
 public:
  JsonFile(LogText& text, StepReader& steps, std::set<std::string>& policies)
      : name_(text.name()), records_(text), steps_(steps), policies_(policies), cells_(steps) {}

  void read() {
    for (std::string_view text = records_.next(); !text.empty(); text = records_.next()) {
      const JsonValue record = parse(text);
      const std::optional<JsonValue> batches = member_of(record, "policy_batches");
      batches ? read_policies(*batches) : read_batch(record);
    }
    // Only now, so that it can list them all.
    if (!is_choice_missing()) return;
    throw InputError(fmt::format("{} holds several policies; set data.policy to one of {}", name_,
                                 fmt::join(policies_, ", ")));
  }

 private:
  bool is_choice_missing() const {
    return steps_.settings().policy.empty() && policies_.size() > 1;
  }

  [[noreturn]] void refuse(std::string_view why) const {
    throw InputError(fmt::format("{}:{}: {}", name_, records_.line(), why));
  }

  JsonValue parse(std::string_view text) {
    if (has_overlong_list(text)) {
      refuse(
          fmt::format("a list has over {} items, which is the limit for an observation and for the "
                      "steps in a line",
                      with_commas(kLargestCell)));
    }
    JsonValue record;
    if (parser_.parse(text.data(), text.size()).get(record) == simdjson::SUCCESS) return record;
    const std::string mended = with_odd_numbers_quoted(text);
    const simdjson::error_code error = parser_.parse(mended).get(record);
    if (error == simdjson::SUCCESS) return record;
    refuse_json(mended, name_, records_.line(), simdjson::error_message(error));
  }

  void read_policies(JsonValue batches) {
    if (!batches.is_object()) refuse("policy_batches must be an object with one for each policy");
    const std::string& wanted = steps_.settings().policy;
    for (const auto [policy, batch] : simdjson::dom::object(batches)) {
      if (policies_.size() < kMaxPoliciesListed) policies_.insert(in_quotes(policy));
    }
    if (is_choice_missing()) return;
    steps_.log().has_several_agents |= policies_.size() > 1;
    for (const auto [policy, batch] : simdjson::dom::object(batches)) {
      if (!wanted.empty() && policy != wanted) continue;
      if (!batch.is_object()) refuse(fmt::format("{} must be an object", in_quotes(policy)));
      read_batch(batch);
    }
  }

  void read_batch(JsonValue batch) {
    JsonValue note;
    if (batch["infos"].at(0)[kSeatNoteKey].get(note) == simdjson::SUCCESS) take_note(note);
    std::string_view type;
    const bool has_type = batch["type"].get(type) == simdjson::SUCCESS;
    steps_.log().is_rllibs |= !policies_.empty() || (has_type && type == "SampleBatch");
    cells_.read_record(batch, records_.line());
  }

  void take_note(JsonValue note) {
    try {
      steps_.log().take_seat_note(simdjson::minify(note));
    } catch (const FormatError& error) {
      refuse(error.what());
    }
  }

  const std::string& name_;
  JsonRecords records_;
  StepReader& steps_;
  std::set<std::string>& policies_;
  simdjson::dom::parser parser_;
  JsonCells cells_;
};

}  // namespace

void read_json(LogText& text, StepReader& steps, std::set<std::string>& policies) {
  JsonFile(text, steps, policies).read();
}

}  // namespace rollq::logs
