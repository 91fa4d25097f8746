// What is kept of a program's output once its history may hold no more: only the end.
#pragma once

#include <array>

#include "lib/core/bytes.h"
#include "schema/report_generated.h"

namespace rollq {

class OutputTail {
 public:
  /// Whether `divert` has taken anything.
  bool is_used() const { return diverted_ > 0; }

  /// Takes the output out of the report, and keeps the last `room` bytes of its two streams.
  void divert(wire::ReportT& report, std::size_t room);

  /// Puts what it has kept in the report, with a note of what is left out.
  void flush(wire::ReportT& report);

 private:
  std::array<Bytes, 2> kept_;
  std::int64_t diverted_ = 0;
};

}  // namespace rollq
