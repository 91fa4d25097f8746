#include "lib/run/run_folder.h"

#include <cmath>
#include <set>

#include "lib/core/error.h"
#include "lib/core/folders.h"
#include "lib/jobfile/job_file.h"
#include "tests/run/fixtures.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

struct Place {
  TemporaryFolder temporary;
  fs::path path = temporary.path() / "runs/one";
};

Names names_in(const fs::path& folder) {
  Names names;
  for (const fs::path& entry : entries_of(folder)) names.insert(entry.filename());
  return names;
}

std::vector<MetricRow> rows_for(const std::vector<int>& updates, double loss = 1) {
  std::vector<MetricRow> rows;
  rows.reserve(updates.size());
  for (const int update : updates) rows.push_back({update, update * 10, 0.5, {{"loss", loss}}});
  return rows;
}

std::string lines_for(const std::vector<int>& updates, int loss = 1) {
  std::string text;
  for (const int update : updates) {
    text += R"({"update":)" + std::to_string(update) + R"(,"steps":)" +
            std::to_string(update * 10) + R"(,"time":0.5,"loss":)" + std::to_string(loss) + "}\n";
  }
  return text;
}

}  // namespace

TEST_CASE_METHOD(Place, "a run folder records the job, its settings and its result") {
  {
    RunFolder folder = begun_run(path);
    CHECK(read_job_file(path / "job.toml").stop.updates == 5);
    CHECK_FALSE(folder.has_checkpoint());
    CHECK_FALSE(folder.best_return().has_value());
    folder.finish(R"({"status": "done"})");
    CHECK_THROWS_AS(folder.finish("done"), Error);
  }
  RunFolder folder = RunFolder::open(path);
  CHECK_THAT(text_in_file(path / "run.json"), says(R"("status": "done")"));
  folder.begin("j2", read_job_file(path / "job.toml"));
  CHECK(folder.job() == "j2");
  CHECK_THAT(text_in_file(path / "run.json"), says("j2") && !says("done"));
}

TEST_CASE_METHOD(Place, "a new run never goes where something is") {
  {
    const RunFolder writing = begun_run(path);
    CHECK_THROWS_WITH(RunFolder::create(path), says("another process is writing"));
    CHECK_THROWS_WITH(RunFolder::open(path), says("another process is writing"));
  }
  CHECK_THROWS_AS(RunFolder::create(path), InputError);
  CHECK_THROWS_WITH(RunFolder::create(path / ""), says("already holds a run; add --resume"));
  CHECK_THROWS_WITH(RunFolder::create(path.parent_path()), says("not empty (it holds one)"));
  CHECK_THROWS_WITH(RunFolder::create(path / "job.toml"), says("job.toml is a file"));
  CHECK_THROWS_WITH(RunFolder::create(path / "job.toml/x"), says("job.toml is a file"));
  CHECK_THROWS_AS(RunFolder::create(""), InputError);
  CHECK(names_in(path) == Names{"job.toml", "run.json"});
  CHECK(RunFolder::open(path).job() == "j1");
}

TEST_CASE_METHOD(Place, "a folder that is no run, or a damaged or newer one, is refused by name") {
  CHECK_THROWS_WITH(RunFolder::open(path), says(path.string() + " holds no run"));
  begun_run(path);
  write_file(path / "run.json", bytes_of(R"({"format_version": 2})"));
  CHECK_THROWS_WITH(RunFolder::open(path), says("format version 2") && says("upgrade rollq"));
  for (const char* content : {"", "[]", "{}", R"({"format_version": 1, "jo)"}) {
    write_file(path / "run.json", bytes_of(content));
    CHECK_THROWS_WITH(RunFolder::open(path), says("run.json is damaged"));
  }
  write_file(path / "run.json", bytes_of("\ufeff{\"format_version\": 1, \"job\": \"\"}\r\n"));
  CHECK(RunFolder::open(path).job().empty());
}

TEST_CASE_METHOD(Place, "discarding undoes only what create did") {
  SECTION("the folders that it made go") {
    RunFolder folder = begun_run(path);
    folder.rewind(0);
    folder.add_metrics({});
    CHECK(folder.empty_of_results());
    std::move(folder).discard();
    CHECK(fs::is_empty(temporary.path()));
  }
  SECTION("a folder that was there stays, empty") {
    fs::create_directories(path);
    begun_run(path).discard();
    CHECK(fs::is_empty(path));
  }
  SECTION("a folder that was opened stays") {
    begun_run(path);
    RunFolder::open(path).discard();
    CHECK(RunFolder::holds_run(path));
  }
  SECTION("a folder with anything else in it stays") {
    RunFolder folder = begun_run(path);
    SECTION("metrics") { folder.add_metrics(rows_for({1})); }
    SECTION("a checkpoint") { folder.store_checkpoint(0, checkpoint_at(0)); }
    SECTION("a log") { folder.add_log(0, "failed"); }
    SECTION("a result") { folder.finish("{}"); }
    SECTION("a person's file") { write_file(path / "notes", bytes_of("mine")); }
    CHECK_FALSE(folder.empty_of_results());
    std::move(folder).discard();
    CHECK(RunFolder::open(path).job() == "j1");
  }
}

TEST_CASE_METHOD(Place, "each update is written once, in any order and across a reopening") {
  begun_run(path).add_evaluations(rows_for({1, 4, 2, 4}));
  RunFolder folder = RunFolder::open(path);
  folder.add_evaluations(rows_for({1, 2, 3, 4, 5}, 2));
  folder.add_evaluations(rows_for({3, 4, 5}, 3));
  CHECK(text_in_file(path / "evaluations.jsonl") == lines_for({1, 4, 2}) + lines_for({3, 5}, 2));
}

TEST_CASE_METHOD(Place, "going back to a checkpoint replaces the later rows") {
  RunFolder folder = begun_run(path);
  folder.add_metrics(rows_for({1, 2, 3, 4}));
  folder.add_evaluations(rows_for({4, 2}));
  folder.rewind(2);
  folder.add_metrics(rows_for({2, 3}, 2));
  CHECK(text_in_file(path / "metrics.jsonl") == lines_for({1, 2}) + lines_for({3}, 2));
  CHECK(text_in_file(path / "evaluations.jsonl") == lines_for({2}));
}

TEST_CASE_METHOD(Place, "a half-written line goes on the next write, and other lines stay") {
  begun_run(path);
  const std::string edited = "\ufeff{\"update\":1}\r\nmy note\r\n";
  const std::string second = lines_for({2});
  for (const std::size_t written : {std::size_t{12}, second.size() - 1}) {
    write_file(path / "metrics.jsonl", bytes_of(edited + second.substr(0, written)));
    RunFolder folder = RunFolder::open(path);
    CHECK(fs::file_size(path / "metrics.jsonl") == edited.size() + written);
    folder.add_metrics(rows_for({1, 2, 3}));
    CHECK(text_in_file(path / "metrics.jsonl") == edited + lines_for({2, 3}));
  }
}

TEST_CASE_METHOD(Place, "any metric gives valid JSON, and none a formula") {
  const Metrics values{{"=1,@A1;-2", 0.1}, {"a-b", std::nan("")}, {"steps", -1e300}, {"z\"\n", 1}};
  begun_run(path).add_metrics(std::vector<MetricRow>{{1, 10, 2, values}});
  CHECK(text_in_file(path / "metrics.jsonl") ==
        R"({"update":1,"steps":10,"time":2,"\u003d1,\u0040A1;\u002d2":0.1,"a-b":null,)"
        R"("steps_":-1e+300,"z\"\n":1})"
        "\n");
}

TEST_CASE_METHOD(Place, "every line of the log starts with its time") {
  begun_run(path).add_log(86'461.5, "one\n=two\x1b[0m\n");
  CHECK(text_in_file(path / "log.txt") ==
        "1970-01-02T00:01:01Z one\n1970-01-02T00:01:01Z   =two [0m\n");
}

TEST_CASE_METHOD(Place, "the newest checkpoints and the best are kept, and so are others' files") {
  RunFolder folder = begun_run(path);
  folder.store_best(checkpoint_at(1, -3));
  for (const char* name : {"update-1.ckpt", "mine.ckpt", ".update-00000002.ckpt.partial"}) {
    write_file(path / "checkpoints" / name, {});
  }
  for (const int update : {1, 9, 10, 99'999'999, 100'000'000}) {
    folder.store_checkpoint(update, checkpoint_at(update));
  }
  CHECK(names_in(path / "checkpoints") == Names{"best.ckpt", "mine.ckpt", "update-1.ckpt",
                                                "update-00000010.ckpt", "update-99999999.ckpt",
                                                "update-100000000.ckpt"});
  CHECK(read_checkpoint(path).checkpoint.updates == 100'000'000);
  CHECK(folder.best_return() == -3);

  folder.store_checkpoint(5, checkpoint_at(5));
  CHECK(fs::exists(path / "checkpoints/update-00000005.ckpt"));
  fs::resize_file(path / "checkpoints/best.ckpt", 100);
  CHECK_FALSE(folder.best_return().has_value());
}

TEST_CASE_METHOD(Place, "a write that finds no room loses nothing, and can be tried again") {
  RunFolder folder = begun_run(path);
  for (const int update : {1, 2, 3}) folder.store_checkpoint(update, checkpoint_at(update));
  folder.store_best(checkpoint_at(1, 5));
  folder.add_metrics(rows_for({1}));
  const Names checkpoints = names_in(path / "checkpoints");

  CHECK_THAT(failure_with_room_for(60, [&] { folder.store_checkpoint(4, checkpoint_at(4)); }),
             says("cannot write") && says("update-00000004.ckpt"));
  CHECK_THAT(failure_with_room_for(60, [&] { folder.store_best(checkpoint_at(4, 6)); }),
             says("best.ckpt"));
  CHECK_THAT(failure_with_room_for(60, [&] { folder.add_metrics(rows_for({2})); }),
             says("metrics.jsonl"));
  CHECK(names_in(path / "checkpoints") == checkpoints);
  CHECK(folder.best_return() == 5);
  CHECK(text_in_file(path / "metrics.jsonl") == lines_for({1}));

  folder.add_metrics(rows_for({2}));
  CHECK(text_in_file(path / "metrics.jsonl") == lines_for({1, 2}));
}

TEST_CASE_METHOD(Place, "a run goes on when its TensorBoard folder is deleted") {
  RunFolder folder = begun_run(path);
  folder.add_metrics(rows_for({1}));
  fs::remove_all(path / "tensorboard");
  folder.add_metrics(rows_for({2}));
  CHECK(names_in(path / "tensorboard").size() == 1);
}

}  // namespace rollq
