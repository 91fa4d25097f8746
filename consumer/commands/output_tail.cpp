#include "consumer/commands/output_tail.h"

#include <fmt/format.h>

#include <utility>

#include "lib/core/text.h"

namespace rollq {

void OutputTail::divert(wire::ReportT& report, std::size_t room) {
  const bool was_used = is_used();
  const std::array streams = {&report.output, &report.errors};
  for (std::size_t index = 0; index < streams.size(); ++index) {
    const Bytes taken = std::exchange(*streams[index], {});
    diverted_ += std::ssize(taken);
    Bytes& kept = kept_[index];
    kept.insert(kept.end(), taken.begin(), taken.end());
    const auto most = static_cast<std::ptrdiff_t>(room / streams.size());
    if (std::ssize(kept) > most) kept.erase(kept.begin(), kept.end() - most);
  }
  if (was_used || !is_used()) return;
  report.notes.emplace_back(
      "its output has reached what the broker keeps for one program, so of the rest only the end "
      "will follow. To keep it all, write it to a file in {dir}");
}

void OutputTail::flush(wire::ReportT& report) {
  report.output = std::move(kept_[0]);
  report.errors = std::move(kept_[1]);
  const std::int64_t lost = diverted_ - std::ssize(report.output) - std::ssize(report.errors);
  report.notes.push_back(fmt::format("{} bytes of its output were left out", with_commas(lost)));
}

}  // namespace rollq
