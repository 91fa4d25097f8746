#include "lib/broker/study_ids.h"

#include <fmt/format.h>

#include "lib/core/hash.h"

namespace rollq {
namespace {

constexpr std::size_t kIdPrefixLength = 6;
constexpr std::size_t kIdBytes = 5;

}  // namespace

std::string new_study_id() { return fmt::format("study-{}", random_hex(kIdBytes)); }

std::string trial_id_prefix(std::string_view study) {
  return fmt::format("trial-{}-", study.substr(study.find('-') + 1));
}

std::string trial_job_id(std::string_view study, std::int64_t run) {
  return trial_id_prefix(study) + std::to_string(run);
}

std::string_view branch_of(std::string_view id) {
  if (!id.starts_with("study-") && !id.starts_with("trial-")) return "";
  const std::string_view digits = id.substr(kIdPrefixLength, 2 * kIdBytes);
  const bool is_made_here = digits.size() == 2 * kIdBytes &&
                            digits.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  return is_made_here ? "study." : "";
}

std::string events_subject(const Names& names, std::string_view id) {
  return names.events.subject(fmt::format("{}{}", branch_of(id), id));
}

}  // namespace rollq
