// A Python process that reads and writes the formats which need a package: python/rollq_datasets.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "lib/core/bytes.h"
#include "lib/core/file_streams.h"
#include "lib/core/process.h"
#include "lib/core/swept_folder.h"

namespace rollq::logs {

/// It is the python3 on PATH, and starts with the first request. Use it from one thread that
/// outlives it.
class PythonChild {
 public:
  /// The messages of later failures start with `subject`, which names a file.
  void work_on(std::string subject) { subject_ = std::move(subject); }

  void send(const nlohmann::json& request, ByteView payload = {});

  /// Throws InputError if the reply is a refusal or a package is missing, and Error if the process
  /// has died.
  nlohmann::json receive();

  /// The bytes that came with the last reply.
  ByteView payload() const { return payload_; }

 private:
  void start();
  void read_exactly(std::span<std::uint8_t> room);
  [[noreturn]] void report_death();

  std::string subject_;
  std::optional<SweptFolder> folder_;
  Descriptor socket_;
  std::optional<ChildProcess> process_;
  Bytes payload_;
};

}  // namespace rollq::logs
