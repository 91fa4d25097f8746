#include <cmath>
#include <fstream>

#include "consumer/commands/file_cache.h"
#include "lib/command/command_folder.h"
#include "lib/command/command_settings.h"
#include "lib/command/event_metrics.h"
#include "lib/command/history.h"
#include "lib/command/output_metrics.h"
#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/wire.h"
#include "lib/run/tensorboard_file.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

void put(const fs::path& file, std::string_view text) {
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::app) << text;
}

/// "name@step=value"
Names listed(const Readings& readings) {
  Names all;
  for (const auto& [name, step, value] : readings.values) {
    all.push_back(fmt::format("{}@{}={}", name, step, std::isnan(value) ? NAN : value));
  }
  return all;
}

TEST_CASE("a file bundle keeps paths that go up inside its own folder") {
  const TemporaryFolder here;
  put(here.path() / "project/build/sim", "program");
  put(here.path() / "project/runs/data/a.json", "{}");
  fs::create_directory(here.path() / "project/runs/data/empty");
  fs::permissions(here.path() / "project/build/sim", fs::perms(0750));
  const Packed packed = pack_files(Names{"../build/sim", "./data/"}, here.path() / "project/runs");
  CHECK(packed.bundle.paths ==
        Names{"build/sim", "runs/data/", "runs/data/a.json", "runs/data/empty/"});

  const fs::path start = unseal_bundle(seal_bundle(packed), here.path() / "there");
  CHECK(start == here.path() / "there/runs");
  CHECK(text_of(read_file(start / "../build/sim")) == "program");
  CHECK(fs::status(start / "../build/sim").permissions() == fs::perms(0750));
  CHECK(fs::is_directory(start / "data/empty"));
  CHECK_THROWS_AS(pack_files(Names{"../build/sim", "./data/"}, here.path() / "project/runs", 8),
                  InputError);
}

TEST_CASE("a path works on the worker as it was typed, by whatever way it goes") {
  const TemporaryFolder here;
  put(here.path() / "build/sim", "program");
  fs::create_directories(here.path() / "build/a/b");
  for (int index = 0;
       const char* path : {"../build/sim", "a/b/../../sim", "./a/../../build/./sim"}) {
    const Bytes sealed = seal_bundle(pack_files(Names{path}, here.path() / "build"));
    const fs::path start = unseal_bundle(sealed, here.path() / std::to_string(++index));
    CHECK(text_of(read_file(start / path)) == "program");
  }
}

TEST_CASE("the files of a lost attempt are not taken for whole ones") {
  for (const bool last : {false, true}) {
    const TemporaryFolder here;
    CommandFolder folder(here.path());
    wire::ReportT progress;
    progress.kind = wire::ReportKind::progress;
    for (const char* path : {"a/whole", "cut"}) {
      progress.files.push_back(std::make_unique<wire::FilePartT>());
      progress.files.back()->path = path;
      progress.files.back()->mode = 0644;
    }
    folder.add(progress);
    wire::ReportT lost;
    lost.kind = wire::ReportKind::ended;
    lost.last = last;
    folder.add(lost);
    CHECK(fs::exists(here.path() / "files/a/whole") == last);
    CHECK_FALSE(fs::exists(here.path() / "files/cut"));
  }
}

TEST_CASE("what cannot travel is refused by name") {
  const TemporaryFolder here;
  fs::create_directory(here.path() / "loop");
  fs::create_directory_symlink(".", here.path() / "loop/again");
  for (const char* path : {"missing", "loop", "/dev/null"}) {
    CHECK_THROWS_WITH(pack_files(Names{path}, here.path()),
                      says(fmt::format("cannot ship {}", path)));
  }
}

TEST_CASE("no path of a file bundle or a report leaves its folder") {
  const TemporaryFolder here;
  const std::string absolute = here.path() / "x";
  for (const std::string& path : Names{"../x", "a/../../x", absolute, "", "a/..", {"a\0b", 3}}) {
    CAPTURE(path);
    wire::FileBundleT bundle;
    bundle.paths = {path};
    bundle.modes = {0644};
    bundle.hashes = {"abc"};
    bundle.sizes = {0};
    CHECK_THROWS_AS(unseal_bundle(encode(bundle), here.path() / "in"), FormatError);
    wire::ReportT report;
    report.files.push_back(std::make_unique<wire::FilePartT>());
    report.files[0]->path = path;
    CHECK_THROWS_AS(CommandFolder(here.path() / "in").add(report), FormatError);
  }
  wire::FileBundleT bundle;
  bundle.start = "..";
  CHECK_THROWS_AS(decode_bundle(encode(bundle)), FormatError);
  CHECK(fs::is_empty(here.path()));
}

TEST_CASE("the cache drops what has gone unused longest, and never what is in use") {
  const TemporaryFolder here;
  FileCache cache(here.path(), 20);
  std::string downloads;
  const auto use = [&](
                       const std::string& hash, int size,
                       const std::function<void()>& during = [] {}) {
    wire::BlobRefT blob;
    blob.hash = hash;
    blob.size = size;
    const auto download = [&](const fs::path& file) {
      downloads += hash;
      put(file, std::string(size, hash.front()));
    };
    cache.lend(blob, download, [&](const fs::path& file) {
      during();
      CHECK(text_of(read_file(file)) == std::string(size, hash.front()));
    });
  };
  for (const char* hash : {"a", "b", "a", "c", "a", "b"}) use(hash, 10);
  CHECK(downloads == "abcb");
  use("H", 21);
  use("b", 10, [&] {
    for (const char* hash : {"d", "e", "f"}) use(hash, 10);
  });
  CHECK(downloads == "abcbHdef");
  CHECK(std::distance(fs::directory_iterator(here.path()), {}) == 2);
}

TEST_CASE("lines of metrics are read as programs really write them") {
  const std::string text =
      "\xEF\xBB\xBF{\"step\": 3, \"a\": 1.5, \"b\": {\"c\": 2}, \"tag\": \"NaN or not\"}\r\n\n"
      "{\"a\": NaN, \"b\": -Infinity, \"info\": \"inf\\\"\", \"c\": -nan, \"d\": null}\n"
      "loss: 3\n{\"a\": 4e0}\n";
  for (const std::size_t piece : {1U, 7U, 1000U}) {
    Readings readings;
    LineSplitter lines;
    for (std::size_t at = 0; at < text.size(); at += piece) {
      lines.add(text.substr(at, piece), [&](auto line) { read_json_metrics(line, readings); });
    }
    CHECK(listed(readings) ==
          Names{"a@3=1.5", "b.c@3=2", "a@-1=nan", "b@-1=-inf", "c@-1=nan", "d@-1=nan", "a@-1=4"});
    REQUIRE(readings.notes.size() == 1);
    CHECK_THAT(readings.notes[0], says("loss: 3"));
  }
}

TEST_CASE("a pattern's groups are metrics") {
  const auto found = [](const std::string& pattern, std::string_view line) {
    Readings readings;
    PatternReader(pattern, "score").read(line, readings);
    return listed(readings);
  };
  CHECK(found(R"(ret=(\S+))", "it 2 ret=-1e-3 ok") == Names{"score@-1=-0.001"});
  CHECK(found(R"(^\S+$)", "+7") == Names{"score@-1=7"});
  CHECK(found(R"(it (?P<step>\d+) ret=(\S+))", "it 2 ret=nan") == Names{"score@2=nan"});
  CHECK(found(R"((?P<a>\d+) (x|y) (?P<b>\d+))", "1 x 2") == Names{"a@-1=1", "b@-1=2"});
  CHECK(found(R"(ret=(\S+))", "ret=1,5").empty());
  CHECK(found(R"(ret=(\S+))", "ret=\x1b[1;32m4\x1b[0m") == Names{"score@-1=4"});
  CHECK_THROWS_AS(PatternReader("(", ""), InputError);
}

TEST_CASE("an event file is read whole wherever its writer pauses") {
  const std::string records =
      event_record("t", {1, 10, 0, {{"x", 0.5}}}) + event_record("t", {2, 20, 0, {{"x", 1.5}}});
  for (std::size_t pause = 0; pause < records.size(); ++pause) {
    const TemporaryFolder here;
    EventFolderReader reader(here.path());
    Readings readings;
    for (const std::string& piece : {records.substr(0, pause), records.substr(pause)}) {
      put(here.path() / "events.out.tfevents.1", piece);
      while (reader.read(readings, true)) {
      }
    }
    CHECK(listed(readings) == Names{"t/x@10=0.5", "t/x@20=1.5"});
    CHECK(readings.notes.empty());
  }
}

TEST_CASE("a damaged event file gives what came before the damage, and says so") {
  const std::string record = event_record("t", {1, 10, 0, {{"x", 0.5}}});
  for (std::size_t index = 0; index < record.size(); ++index) {
    std::string damaged = record;
    damaged[index] ^= 0x40;
    const TemporaryFolder here;
    put(here.path() / "a.tfevents", record + damaged);
    EventFolderReader reader(here.path());
    Readings readings;
    while (reader.read(readings, false)) {
    }
    CHECK(listed(readings) == Names{"t/x@10=0.5"});
    CHECK(readings.notes.size() == 1);
  }
}

TEST_CASE("a lost worker uses up the retries for losses first") {
  wire::CommandT command;
  command.retries = 1;
  command.loss_retries = 1;
  wire::ReportT ended;
  ended.kind = wire::ReportKind::ended;
  ended.ending = wire::CommandEnding::lost;
  std::vector<bool> last;
  for (int attempt = 0; attempt < 3; ++attempt) {
    count_attempt(command, ended);
    last.push_back(ended.last);
  }
  CHECK(last == std::vector{false, false, true});
}

TEST_CASE("sizes are read as people write them") {
  for (const char* text : {"1536k", "1.5M", "1.5 MB", "1.5MiB", "1572864", "1572864B"}) {
    CHECK(parse_bytes(text) == 1'572'864);
  }
  for (const char* text : {"", "M", "-1G", "2X", "nan", "1e30", "1,5G"}) {
    CHECK_THROWS_AS(parse_bytes(text), InputError);
  }
}

}  // namespace
}  // namespace rollq
