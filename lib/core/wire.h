// Encodes and verifies the root tables of schema/. Nothing reads a buffer but through here.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "lib/core/bytes.h"

namespace rollq {

struct Format {
  std::string_view table;
  const char* identifier;
  /// The version that this build writes, and the newest that it reads.
  std::uint16_t version;
  /// What users call it.
  std::string_view noun;
};

inline constexpr Format kFormats[] = {
    {"rollq.wire.Checkpoint", "RQCK", 1, "checkpoint"},
    {"rollq.wire.Chunk", "RQCH", 1, "chunk"},
    {"rollq.wire.Columns", "RQCL", 1, "set of columns"},
    {"rollq.wire.Command", "RQCM", 1, "command"},
    {"rollq.wire.Description", "RQED", 1, "description of an environment"},
    {"rollq.wire.Evaluation", "RQEV", 1, "evaluation request"},
    {"rollq.wire.Fragment", "RQFR", 1, "fragment"},
    {"rollq.wire.HistoryPart", "RQHP", 1, "part of a lane's history"},
    {"rollq.wire.HostReply", "RQHA", 1, "reply from an environment's host"},
    {"rollq.wire.HostRequest", "RQHQ", 1, "request to an environment's host"},
    {"rollq.wire.Job", "RQJB", 1, "job"},
    {"rollq.wire.JobEvents", "RQJE", 1, "job event"},
    {"rollq.wire.JobStatus", "RQJS", 1, "job status"},
    {"rollq.wire.FileBundle", "RQPA", 1, "bundle of files"},
    {"rollq.wire.Policy", "RQPO", 1, "policy"},
    {"rollq.wire.Presence", "RQPR", 1, "heartbeat"},
    {"rollq.wire.Queue", "RQQU", 1, "queue listing"},
    {"rollq.wire.Report", "RQRP", 1, "command's report"},
    {"rollq.wire.Result", "RQRS", 1, "result"},
    {"rollq.wire.Rollout", "RQRO", 1, "rollout request"},
    {"rollq.wire.Started", "RQST", 1, "start notice"},
    {"rollq.wire.Task", "RQTK", 1, "task"},
};

template <class Table>
inline constexpr Format kFormat = [] {
  const Format* format = kFormats;
  while (format->table != Table::GetFullyQualifiedName()) ++format;
  return *format;
}();

Bytes finished_bytes(const flatbuffers::FlatBufferBuilder& builder);

/// Each throws FormatError, naming the format.
void check_identifier(ByteView bytes, const Format& format);
void check_version(std::uint16_t found, const Format& format);
[[noreturn]] void refuse_as_damaged(ByteView bytes, const Format& format);

/// Many offsets can point at one long string, so a small buffer could unpack to gigabytes.
void check_unpacked_size(ByteView bytes, const flatbuffers::TypeTable& type, const Format& format);

/// The root of `bytes`, which must be 8-byte aligned, as the start of any Bytes is.
/// Throws FormatError if it is of another kind, damaged, or newer than this build.
template <class Table>
const Table& verified(ByteView bytes) {
  constexpr flatbuffers::uoffset_t kMaxDepth = 8;
  constexpr flatbuffers::uoffset_t kMaxTables = 4096;
  check_identifier(bytes, kFormat<Table>);
  flatbuffers::Verifier verifier(bytes.data(), bytes.size(), kMaxDepth, kMaxTables);
  if (!verifier.VerifyBuffer<Table>(nullptr)) refuse_as_damaged(bytes, kFormat<Table>);
  const Table& root = *flatbuffers::GetRoot<Table>(bytes.data());
  check_version(root.format_version(), kFormat<Table>);
  check_unpacked_size(bytes, *Table::MiniReflectTypeTable(), kFormat<Table>);
  return root;
}

/// As `verified`, into the table's plain struct: decode<wire::TaskT>(bytes).
template <class Message>
Message decode(ByteView bytes) {
  Message message;
  verified<typename Message::TableType>(bytes).UnPackTo(&message);
  return message;
}

/// Stamps `message` with this build's format version and serialises it.
template <class Message>
Bytes encode(Message message) {
  using Table = typename Message::TableType;
  message.format_version = kFormat<Table>.version;
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(Table::Pack(builder, &message), kFormat<Table>.identifier);
  return finished_bytes(builder);
}

/// A copy of `value` as generated structs hold their nested tables.
template <class T>
std::unique_ptr<T> boxed(T value) {
  return std::make_unique<T>(std::move(value));
}

}  // namespace rollq
