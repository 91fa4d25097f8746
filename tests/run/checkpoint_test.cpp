#include "lib/job/checkpoint.h"

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/wire.h"
#include "schema/checkpoint_generated.h"
#include "tests/run/fixtures.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

Bytes checkpoint_of_version(std::uint16_t version) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(wire::CreateCheckpoint(builder, version), "RQCK");
  Bytes file = finished_bytes(builder);
  for (const std::uint8_t byte : sha256(file)) file.push_back(byte);
  return file;
}

/// A finished run with the checkpoints of updates 1, 2 and 3.
struct SavedRun {
  explicit SavedRun(const std::string& name = "run") : path(temporary.path() / name) {
    RunFolder folder = begun_run(path);
    for (const int update : {1, 2, 3}) folder.store_checkpoint(update, checkpoint_at(update));
    folder.store_best(checkpoint_at(2, 9.5));
  }

  std::filesystem::path file(int update) const {
    return path / "checkpoints" / ("update-0000000" + std::to_string(update) + ".ckpt");
  }

  TemporaryFolder temporary;
  std::filesystem::path path;
};

}  // namespace

TEST_CASE("a checkpoint reads back as it was written") {
  const Checkpoint written{"j1", "seed = 1", 12, 1LL << 40, 1.5, 0.0, {{"a", {1, 2}}, {"b", {}}}};
  const Checkpoint read = decode_checkpoint(encode_checkpoint(written));
  CHECK(std::tuple(read.job, read.settings, read.updates, read.steps, read.seconds) ==
        std::tuple("j1", "seed = 1", 12, 1LL << 40, 1.5));
  CHECK(read.evaluation_return == 0.0);
  CHECK(read.sections == written.sections);
  CHECK(read.section("a") == Bytes{1, 2});
  CHECK_THROWS_WITH(read.section("c"), says("no section 'c'"));
  CHECK_FALSE(decode_checkpoint(encode_checkpoint({})).evaluation_return.has_value());
}

TEST_CASE("a checkpoint cut anywhere, or with any byte changed, is refused") {
  const Bytes whole = checkpoint_at(1);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    CHECK_THROWS_WITH(decode_checkpoint(ByteView(whole).first(at)), says("cut short"));
    Bytes changed = whole;
    changed[at] ^= 1U;
    CHECK_THROWS_AS(decode_checkpoint(changed), FormatError);
  }
}

TEST_CASE("a bad newest checkpoint is refused by name, and the one before it is offered") {
  const SavedRun run;
  REQUIRE(read_checkpoint(run.path).checkpoint.updates == 3);
  CHECK(decode_checkpoint(checkpoint_of_version(1)).sections.empty());
  Bytes damaged = checkpoint_at(3);
  damaged[200] ^= 1U;
  const std::vector<std::pair<Bytes, std::string>> cases{
      {{}, "cut short"},
      {damaged, "do not match their checksum"},
      {Bytes(500, 0), "not a rollq checkpoint"},
      {checkpoint_of_version(2), "format version 2"}};
  for (const auto& [content, cause] : cases) {
    write_file(run.file(3), content);
    for (const std::filesystem::path& named : {run.path, run.file(3)}) {
      CHECK_THROWS_AS(read_checkpoint(named), FormatError);
      CHECK_THROWS_WITH(read_checkpoint(named),
                        says(run.file(3).string() + ": ") && says(cause) &&
                            says("update 2 opens: " + run.file(2).string()));
    }
  }
}

TEST_CASE("the offered commands lead to the newest checkpoint that opens, and delete nothing") {
  const SavedRun run("Zoë's $run; 2");
  for (const int update : {2, 3}) std::filesystem::resize_file(run.file(update), 100);
  std::string message;
  try {
    read_checkpoint(run.path);
  } catch (const FormatError& error) {
    message = error.what();
  }
  REQUIRE_THAT(message, says("update 1 opens") && says("  mv "));
  REQUIRE(std::system(message.substr(message.find("  mv ")).c_str()) == 0);
  CHECK(read_checkpoint(run.path).path == run.file(1));
  CHECK(std::filesystem::file_size(run.file(3).string() + ".bad") == 100);
}

TEST_CASE("with no sound checkpoint to read, the error says what else to name") {
  const SavedRun run;
  std::filesystem::resize_file(run.file(1), 100);
  CHECK_THROWS_WITH(read_checkpoint(run.file(1)), says("No earlier checkpoint"));
  for (const int update : {1, 2, 3}) std::filesystem::remove(run.file(update));
  CHECK_THROWS_WITH(read_checkpoint(run.path), says("to use its best one"));
  CHECK_THROWS_WITH(read_checkpoint(run.temporary.path()), says("holds no checkpoint"));
  CHECK_THROWS_WITH(read_checkpoint(run.path / "nothing"), says("nothing: No such file"));
}

TEST_CASE("a file too large to be a checkpoint is refused unread") {
  const SavedRun run;
  std::filesystem::resize_file(run.file(3), 2'000'000'001);
  CHECK_THROWS_WITH(read_checkpoint(run.path), says("the limit is 2000000000"));
}

TEST_CASE("a moved run folder still opens") {
  const SavedRun run;
  const auto moved = run.temporary.path() / "else where";
  std::filesystem::rename(run.path, moved);
  CHECK(read_checkpoint(moved).checkpoint.updates == 3);
  CHECK(read_checkpoint(moved / "checkpoints").checkpoint.updates == 3);
  CHECK(read_checkpoint(moved / "checkpoints/best.ckpt").checkpoint.updates == 2);
  const RunFolder folder = RunFolder::open(moved);
  CHECK(folder.job() == "j1");
  CHECK(folder.has_checkpoint());
  CHECK(folder.best_return() == 9.5);
}

}  // namespace rollq
