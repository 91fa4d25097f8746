// A study's trials as JSON and as CSV.
#pragma once

#include <nlohmann/json.hpp>

#include "lib/study/study.h"

namespace rollq {

/// Within the study's folder: "trials/0007", and with several seeds "trials/0007/run-2" for a run.
/// A member's is "trials/0007/generation-0012", and a confirming one's "confirm/0007/run-2".
std::string trial_folder(std::int64_t trial);
std::string run_folder_of(const StudySettings& study, std::int64_t run);

nlohmann::ordered_json trial_json(const Study& study, std::int64_t trial);

/// The candidates of study.confirm, and what is known of the winner's value.
nlohmann::ordered_json confirmation_json(const Study& study);

/// The generations behind the best member.
nlohmann::ordered_json schedule_json(const Study& study);

/// "generation 3, from update 30", or how far a confirmation is; otherwise empty.
std::string stage_of(const Study& study);

/// Each is one record of UTF-8, and ends in a line feed. No cell is a formula to a spreadsheet.
std::string csv_header(const SearchSpace& space);
std::string csv_row(const Study& study, std::int64_t trial);

}  // namespace rollq
