// An offline job's data on its way to a learner.
#pragma once

#include <filesystem>
#include <functional>

#include "lib/broker/broker.h"
#include "lib/logs/logged_data.h"
#include "schema/job_generated.h"

namespace rollq {

/// The data that `job.data` names. Jobs that are given the same `cache` folder download it once
/// between them. `on_progress` gets a line that says how far it is. Throws as Shelf::get does.
JobData fetch_data(Broker& broker, const wire::JobT& job, const std::filesystem::path& cache,
                   const std::function<void(const std::string&)>& on_progress);

}  // namespace rollq
