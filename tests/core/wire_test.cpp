#include "lib/core/wire.h"

#include <flatbuffers/minireflect.h>

#include <cmath>
#include <map>

#include "lib/core/columns.h"
#include "lib/core/error.h"
#include "lib/core/random.h"
#include "schema/checkpoint_generated.h"
#include "schema/chunk_generated.h"
#include "schema/columns_generated.h"
#include "schema/command_generated.h"
#include "schema/description_generated.h"
#include "schema/evaluation_generated.h"
#include "schema/file_bundle_generated.h"
#include "schema/fragment_generated.h"
#include "schema/history_part_generated.h"
#include "schema/host_reply_generated.h"
#include "schema/host_request_generated.h"
#include "schema/job_events_generated.h"
#include "schema/job_generated.h"
#include "schema/job_status_generated.h"
#include "schema/policy_generated.h"
#include "schema/presence_generated.h"
#include "schema/queue_generated.h"
#include "schema/report_generated.h"
#include "schema/result_generated.h"
#include "schema/rollout_generated.h"
#include "schema/started_generated.h"
#include "schema/task_generated.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

using Builder = flatbuffers::FlatBufferBuilder;
using AnyOffset = flatbuffers::Offset<void>;

struct RootTable {
  Format format;
  const flatbuffers::TypeTable* type;
  void (*read)(ByteView);
};

template <class... Messages>
std::vector<RootTable> roots_of() {
  return {{kFormat<typename Messages::TableType>, Messages::TableType::MiniReflectTypeTable(),
           [](ByteView bytes) { decode<Messages>(bytes); }}...};
}

std::vector<RootTable> root_tables() {
  using namespace wire;
  return roots_of<CheckpointT, ChunkT, ColumnsT, CommandT, FileBundleT, ReportT, DescriptionT,
                  EvaluationT, FragmentT, HistoryPartT, HostReplyT, HostRequestT, JobT, JobEventsT,
                  JobStatusT, PolicyT, PresenceT, QueueT, ResultT, RolloutT, StartedT, TaskT>();
}

/// A table with each of its strings, vectors and tables present. A root is given its `version`.
AnyOffset filled_table(Builder& builder, const flatbuffers::TypeTable& type,
                       std::uint16_t version = 0) {
  std::map<flatbuffers::voffset_t, AnyOffset> fields;
  for (std::size_t index = 0; index < type.num_elems; ++index) {
    const flatbuffers::TypeCode code = type.type_codes[index];
    const auto* inner = code.sequence_ref >= 0 ? type.type_refs[code.sequence_ref]() : nullptr;
    AnyOffset field;
    if (inner != nullptr && inner->st == flatbuffers::ST_TABLE)
      field = filled_table(builder, *inner);
    if (code.base_type == flatbuffers::ET_STRING) field = builder.CreateString("text").Union();
    if (code.is_repeating != 0) {
      field = field.IsNull() ? builder.CreateVector(std::vector<std::int64_t>{1, 2}).Union()
                             : builder.CreateVector(std::vector{field}).Union();
    }
    fields[flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(index))] = field;
  }
  const auto start = builder.StartTable();
  for (const auto& [place, field] : fields) builder.AddOffset(place, field);
  builder.AddElement<std::uint16_t>(flatbuffers::FieldIndexToOffset(0), version, 0);
  return {builder.EndTable(start)};
}

Bytes filled_message(const RootTable& root, int version) {
  Builder builder;
  builder.Finish(filled_table(builder, *root.type, static_cast<std::uint16_t>(version)),
                 root.format.identifier);
  return finished_bytes(builder);
}

/// Any other exception, or a crash, fails the test.
bool is_refused(void (*read)(ByteView), const Bytes& bytes) {
  try {
    read(bytes);
    return false;
  } catch (const FormatError&) {
    return true;
  }
}

Bytes stored_column(const Shape& shape, wire::Codec codec, const Bytes& data) {
  wire::ColumnT column;
  column.name = "x";
  column.shape = shape;
  column.codec = codec;
  column.data = data;
  wire::ColumnsT columns;
  columns.columns.push_back(boxed(column));
  return encode(std::move(columns));
}

}  // namespace

TEST_CASE("every root table refuses other kinds and other versions by name") {
  const std::vector<RootTable> roots = root_tables();
  REQUIRE(roots.size() == std::size(kFormats));
  for (const RootTable& root : roots) {
    const std::string noun(root.format.noun);
    INFO(noun);
    CHECK_NOTHROW(root.read(filled_message(root, root.format.version)));
    CHECK_THROWS_WITH(root.read(filled_message(root, root.format.version + 1)),
                      says("this " + noun) && says("upgrade rollq"));
    CHECK_THROWS_WITH(root.read(filled_message(root, 0)), says("has no version"));
    CHECK_THROWS_WITH(root.read(Bytes(100, '{')), says("not a rollq " + noun));
    for (const RootTable& other : roots) {
      if (&other == &root) continue;
      CHECK_THROWS_WITH(root.read(filled_message(other, 1)),
                        says("found a " + std::string(other.format.noun)));
    }
  }
}

TEST_CASE("every root table refuses a cut message, and survives any flipped bit") {
  // The most that can end a message without being read: padding, and a vector's unused part.
  constexpr std::size_t kUnreadTail = 16;
  for (const RootTable& root : root_tables()) {
    INFO(root.format.noun);
    const Bytes whole = filled_message(root, root.format.version);
    for (auto end = whole.begin(); end < whole.end() - kUnreadTail; ++end) {
      REQUIRE(is_refused(root.read, Bytes(whole.begin(), end)));
    }
    for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
      Bytes flipped = whole;
      flipped[bit / 8] ^= 1U << (bit % 8);
      const bool refused = is_refused(root.read, flipped);
      if (bit / 32 == 1) REQUIRE(refused);
    }
  }
}

TEST_CASE("a small message that would unpack to gigabytes is refused") {
  Builder builder;
  const auto text = builder.CreateString(std::string(200'000, 'x'));
  flatbuffers::Offset<wire::Presence> presence;
  SECTION("through a vector of strings") {
    const auto classes = builder.CreateVector(std::vector(50'000, text));
    wire::PresenceBuilder root(builder);
    root.add_format_version(1);
    root.add_classes(classes);
    presence = root.Finish();
  }
  SECTION("through a vector of tables") {
    const auto activities = builder.CreateVector(
        std::vector(4000, wire::CreateActivity(builder, text, text, text, text)));
    wire::PresenceBuilder root(builder);
    root.add_format_version(1);
    root.add_activities(activities);
    presence = root.Finish();
  }
  builder.Finish(presence, kFormat<wire::Presence>.identifier);
  CHECK_THROWS_WITH(decode<wire::PresenceT>(finished_bytes(builder)), says("would unpack to"));
}

TEST_CASE("columns come back bit for bit in every codec") {
  const Codec codec = GENERATE(Codec::raw, Codec::runs, Codec::zstd);
  Columns columns;
  columns.set("u8", Column::of(Bytes{1, 1, 1, 255}, {2, 2}, codec));
  columns.set("i32", Column::of(std::vector{-1, -1, 7}, {}, codec));
  columns.set("f64", Column::of(std::vector<double>{0.0, -0.0, NAN, INFINITY}, {}, codec));
  columns.add<float>("none", {0, 4}, codec);
  const Bytes encoded = encode_columns(columns);
  CHECK(decode_columns(encoded) == columns);
  CHECK(decode_columns(encode_columns({})).empty());
}

TEST_CASE("narrow columns hold pixels as bytes, and lose nothing of any number") {
  const float odd = GENERATE(7.0F, -0.0F, 0.5F, -1.0F, 256.0F, 0x1p23F, NAN, INFINITY);
  RandomStream random;
  Columns columns;
  const auto numbers = columns.add<float>("rows", {4, 1000}, Codec::narrow);
  for (float& pixel : numbers) pixel = static_cast<float>(random.below(256));
  numbers[2500] = odd;
  columns.add<float>("none", {0, 1000}, Codec::narrow);
  const Bytes encoded = encode_columns(columns);
  CHECK(decode_columns(encoded) == columns);
  CHECK(encoded.size() < numbers.size() + 400);
}

TEST_CASE("columns whose data and shape disagree are refused") {
  using wire::Codec;
  const auto refusal = says("column 'x' is damaged");
  CHECK(
      decode_columns(stored_column({3}, Codec::runs, {3, 0, 0, 0, 9})).get<std::uint8_t>("x")[2] ==
      9);
  CHECK_THROWS_WITH(decode_columns(stored_column({3}, Codec::runs, {4, 0, 0, 0, 9})), refusal);
  CHECK_THROWS_WITH(decode_columns(stored_column({3}, Codec::runs, {2, 0, 0, 0, 9})), refusal);
  CHECK_THROWS_WITH(decode_columns(stored_column({3}, Codec::raw, {1, 2})), refusal);
  CHECK_THROWS_WITH(decode_columns(stored_column({3}, Codec::zstd, {1, 2, 3})), refusal);
  CHECK_THROWS_WITH(decode_columns(stored_column({-1}, Codec::raw, {1})), refusal);
  CHECK_THROWS_WITH(decode_columns(stored_column({}, Codec::raw, {1})), refusal);
  CHECK_THROWS_WITH(decode_columns(stored_column({1LL << 32, 1LL << 32}, Codec::runs, {})),
                    says("past the limit"));
}

TEST_CASE("columns are joined by rows, and only if their layouts agree") {
  std::vector<Columns> parts(2);
  parts[0].set("x", Column::of(std::vector{1, 2}, {1, 2}));
  parts[1].set("x", Column::of(std::vector{3, 4, 5, 6}, {2, 2}));
  CHECK(concatenate(parts).at("x") == Column::of(std::vector{1, 2, 3, 4, 5, 6}, {3, 2}));
  CHECK_THROWS_AS(parts[0].get<float>("x"), FormatError);
  parts[1].set("x", Column::of(std::vector{3, 4, 5}, {1, 3}));
  CHECK_THROWS_AS(concatenate(parts), FormatError);
}

}  // namespace rollq
