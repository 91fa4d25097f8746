// Each gives every step of one file to `steps`, or throws InputError.
#pragma once

#include <set>

#include "lib/datasets/log_text.h"
#include "lib/datasets/python_child.h"
#include "lib/datasets/step_reader.h"

namespace rollq::logs {

/// `policies` gathers those that multi-agent batches name, over all of a log's files.
void read_json(LogText& text, StepReader& steps, std::set<std::string>& policies);

void read_csv(LogText& text, StepReader& steps);

/// For a file that has a `reader`. `on_share` gets the share of it that each block stands for.
void read_arrays(const LogFile& file, PythonChild& python, StepReader& steps,
                 std::set<std::string>& policies, const std::function<void(double)>& on_share);

}  // namespace rollq::logs
