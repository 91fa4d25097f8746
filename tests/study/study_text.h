#pragma once

#include "lib/study/study_file.h"

namespace rollq {

using Overrides = std::vector<std::string>;

constexpr std::string_view kStudyText = R"([study]
metric = "m"
trials = 100
search = "random"
[space]
x = { uniform = [0, 1] }
[trial]
command = ["sim", "{x}"]
)";

inline StudySettings study_with(const Overrides& overrides = {}, const std::string& more = "") {
  return parse_study(std::string(kStudyText) + more, "s.toml", overrides);
}

}  // namespace rollq
