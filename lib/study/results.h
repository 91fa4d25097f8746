// A study's trials as JSON and as CSV.
#pragma once

#include <nlohmann/json.hpp>

#include "lib/study/study.h"

namespace rollq {

/// Within the study's folder: "trials/0007", and with several seeds "trials/0007/run-2" for a run.
std::string trial_folder(std::int64_t trial);
std::string run_folder_of(const StudySettings& study, std::int64_t run);

nlohmann::ordered_json trial_json(const Study& study, std::int64_t trial);

/// Each is one record of UTF-8, and ends in a line feed. No cell is a formula to a spreadsheet.
std::string csv_header(const SearchSpace& space);
std::string csv_row(const Study& study, std::int64_t trial);

}  // namespace rollq
