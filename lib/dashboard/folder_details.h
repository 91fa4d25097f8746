// JobDetails from the folders that rollq writes. They take no lock, so a job may still be writing.
// Each throws InputError for a file that is there and cannot be read.
#pragma once

#include <filesystem>

#include "lib/dashboard/job_details.h"

namespace rollq {

JobDetails details_of_run(const std::filesystem::path& folder);
JobDetails details_of_study(const std::filesystem::path& folder);

/// The details of the records that a CommandFolder keeps.
JobDetails details_of_program(const std::filesystem::path& records);

}  // namespace rollq
