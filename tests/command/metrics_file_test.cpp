#include "lib/command/metrics_file.h"

#include <fmt/format.h>

#include <fstream>

#include "lib/command/event_metrics.h"
#include "lib/core/files.h"
#include "lib/core/random.h"
#include "lib/run/tensorboard_file.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

using Scores = std::vector<double>;

Scores scores_in(const Readings& readings) {
  Scores scores;
  for (const Readings::Value& reading : readings.values) {
    if (reading.name == readings.scored()) scores.push_back(reading.value);
  }
  return scores;
}

/// Plays a program, whose file is looked at after each of its writes.
struct Followed {
  void write(std::string_view text, std::ios::openmode mode = std::ios::trunc) {
    std::ofstream(reader.path(), mode) << text;
    // Two writes within one tick of the kernel's clock would have the same time.
    std::filesystem::last_write_time(reader.path(), time += std::chrono::seconds(1));
    look(true);
  }

  void look(bool live) {
    while (reader.read(readings, live)) {
    }
  }

  Scores finish() {
    look(false);
    return scores_in(readings);
  }

  TemporaryFolder folder;
  MetricsFileReader reader{folder.path() / "metrics"};
  Readings readings{"m"};
  std::filesystem::file_time_type time = std::filesystem::file_time_type::clock::now();
};

TEST_CASE("each report counts once, however its file is written and wherever its writer pauses") {
  const std::vector<std::string> forms = {"{\"m\": @}\n", "{\"m\": @}", "{\"m\":@}\r\n",
                                          "{\n  \"m\": @,\n  \"a\": [\n{\"b\": \"}\\\"\"}]\n}"};
  enum Way : std::uint8_t { appended, replaced, history, list };
  const Way way = GENERATE(appended, replaced, history, list);
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    CAPTURE(way, seed);
    RandomStream random(seed);
    const std::string& form = forms[seed % forms.size()];
    Followed program;
    Scores scores;
    std::string all;
    for (int report = 0; report < 6; ++report) {
      scores.push_back(std::array{0.5, 0.25, 0.75, 10.0}[random.below(4)]);
      std::string record = form;
      record.replace(record.find('@'), 1, fmt::format("{}", scores.back()));
      all += (way == list && report > 0 ? ", " : "") + record;
      const std::string text = way == history ? all : way == list ? "[" + all + "]" : record;
      // A pause before the newline of a repeated report would make it look like one that grew.
      const std::size_t pause = random.below(text.find_last_of('}'));
      program.write(text.substr(0, pause), way == appended ? std::ios::app : std::ios::trunc);
      program.write(text.substr(pause), std::ios::app);
    }
    CHECK(program.finish() == scores);
    CHECK(program.readings.notes.empty());
    CHECK(program.readings.error.empty());
  }
}

TEST_CASE("a report without a final newline is read while its program runs") {
  Followed program;
  program.write(R"({"m": 1})");
  CHECK(scores_in(program.readings) == Scores{1});
}

TEST_CASE("a long file that is begun again is read from its new start") {
  std::string lines;
  for (int line = 0; line < 30'000; ++line) lines += fmt::format("{{\"m\": {}}}\n", line);
  Followed program;
  program.write(lines);
  CHECK(program.readings.count() == 30'000);
  program.readings.values.clear();
  program.write("{\"m\": -1}\n");
  CHECK(scores_in(program.readings) == Scores{-1});
}

TEST_CASE("a broken or overlong record costs no other") {
  const std::string broken = GENERATE(as<std::string>(), "loss: 3", R"({"a": 1)", R"({"a": "b)",
                                      R"({"a":)", R"({"a": ")" + std::string(200'000, '{') + "\"}");
  Followed program;
  program.write("{\"m\": 1}\n" + broken + "\n{\"m\": 2}\n{\"m\": 3}\n");
  CHECK(scores_in(program.readings) == Scores{1, 2, 3});
  CHECK(program.readings.notes.size() == 1);
  CHECK(program.readings.error.empty());
}

TEST_CASE("a report of the score that is cut short is an error, once its program has ended") {
  Followed program;
  program.write("{\"m\": 1}\n{\"m\": 2");
  CHECK(program.readings.error.empty());
  program.finish();
  CHECK_THAT(program.readings.error, says(R"({"m": 2)"));
}

/// The scores in event files that are written one after another: a path, and its one value.
Readings after_events(const std::vector<std::pair<std::string, double>>& files) {
  const TemporaryFolder here;
  EventFolderReader reader(here.path());
  Readings readings("t/m");
  for (const auto& [name, value] : files) {
    std::filesystem::create_directories((here.path() / name).parent_path());
    std::ofstream(here.path() / name) << event_record("t", {1, 1, 0, {{"m", value}}});
    while (reader.read(readings, /*live=*/&name != &files.back().first)) {
    }
  }
  return readings;
}

TEST_CASE("an event file that is written anew is read anew") {
  CHECK(scores_in(after_events({{"tfevents", 1}, {"tfevents", 2}})) == Scores{1, 2});
}

TEST_CASE("a tag belongs to the outermost folder that has it, and to neither of two beside it") {
  for (const Readings& readings : {after_events({{"tfevents", 1}, {"hparams/tfevents", 2}}),
                                   after_events({{"hparams/tfevents", 2}, {"tfevents", 1}})}) {
    CHECK(scores_in(readings).back() == 1);
    CHECK(readings.error.empty());
  }
  CHECK_THAT(after_events({{"a/tfevents", 1}, {"b/tfevents", 2}}).error, says("'b/t/m'"));
}

}  // namespace
}  // namespace rollq
