// The code that a job names for its models and updates: Python, and TorchScript files. It is read
// where the job is submitted, and then travels with it and with its checkpoints.
#pragma once

#include <string>
#include <string_view>

#include "lib/job/checkpoint.h"
#include "lib/job/job_settings.h"

namespace rollq {

inline const std::string kScriptsSection = "scripts";

/// True for "file.py:name" and "module:name".
bool is_python_target(std::string_view text);

/// Whether the job's workers, or its learner, run any TorchScript.
bool acts_by_torchscript(const JobSettings& settings);
bool learns_by_torchscript(const JobSettings& settings);

/// Whether they need Python's torch.
bool acts_in_python(const JobSettings& settings);
bool learns_in_python(const JobSettings& settings);

/// True if its loss or its whole algorithm is Python, so that every policy learns there.
bool updates_in_python(const JobSettings& settings);

/// JobSettings::scripts. Throws InputError, naming the key, for a file that cannot be read.
Columns read_scripts(const JobSettings& settings);

/// The scripts, as a checkpoint holds them.
Columns saved_scripts(const Checkpoint& checkpoint);

/// The paths of the TorchScript files that are here and differ.
std::vector<std::string> changed_scripts(const Columns& scripts);

/// Reads the Python among `scripts` again, since it may have been mended, and returns whether it
/// has changed. Throws InputError, and changes nothing, if it cannot be read.
bool renew_python(Columns& scripts, const JobSettings& settings);

/// These are for the job of one policy, which plays `seat`. Each is empty if the job names no such
/// code, and throws InputError if the job came without it.
Script model_script(const JobSettings& settings, const Seat& seat);
Script critic_script(const JobSettings& settings, const Seat& seat);
Script loss_script(const JobSettings& settings, const Seat& seat);

/// The first that it has of an algorithm, a loss, a critic and a module.
Script learning_script(const JobSettings& settings, const Seat& seat);

}  // namespace rollq
