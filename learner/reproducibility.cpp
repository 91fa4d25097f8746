#include "learner/reproducibility.h"

#include <fmt/format.h>

#include "lib/core/text.h"

namespace rollq {
namespace {

const std::string kReasonColumn = "reason";
const std::string kPlatformPrefix = "platform/";
constexpr std::size_t kLongestReason = 1000;
constexpr std::size_t kMaxPlatformParts = 1000;

Column column_of_text(const std::string& text) {
  return Column::of(Bytes(text.begin(), text.end()));
}

}  // namespace

Reproducibility::Reproducibility(ByteView saved) {
  const Columns columns = decode_columns(saved);
  reason_ = text_of(columns.at(kReasonColumn).bytes());
  for (const auto& [name, kind] : columns.under(kPlatformPrefix)) {
    platform_[name] = text_of(kind.bytes());
  }
}

void Reproducibility::note(std::int64_t update, const std::string& env,
                           const Provenance& provenance) {
  if (!reason_.empty()) return;
  std::string what;
  if (!provenance.irreproducible.empty()) {
    what = fmt::format("{} on {}: {}", env, provenance.machine, provenance.irreproducible);
  }
  for (const auto& [name, kind] : provenance.platform) {
    if (platform_.size() == kMaxPlatformParts) break;
    const std::string& first = platform_.try_emplace(name, kind).first->second;
    if (first == kind || !what.empty()) continue;
    what =
        fmt::format("{} has {} for {}, where earlier work had {}, and they may round differently",
                    provenance.machine, kind, name, first);
  }
  if (what.empty()) return;
  reason_ = shortened(printable(fmt::format("at update {}, {}", update, what)), kLongestReason);
}

Bytes Reproducibility::save() const {
  Columns columns;
  columns.set(kReasonColumn, column_of_text(reason_));
  for (const auto& [name, kind] : platform_) {
    columns.set(kPlatformPrefix + name, column_of_text(kind));
  }
  return encode_columns(columns);
}

}  // namespace rollq
