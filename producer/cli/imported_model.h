// Has Python read a Stable-Baselines3 model, and put it in rollq's terms.
#pragma once

#include <string>
#include <vector>

#include "lib/core/columns.h"
#include "lib/env/env_group.h"
#include "producer/cli/import_command.h"

namespace rollq {

struct ImportedModel {
  /// The keys of a job file, but for the one that names its environment.
  std::string settings;
  /// What differs from the original, in sentences for the user.
  std::vector<std::string> notes;
  /// The parts of an Algorithm's saved state that the model has, under the same names.
  Columns state;
  /// Some rows of unfiltered observations, and the original's greedy actions for them as floats.
  Column observations;
  Column actions;
};

/// `python` is empty for python3. Throws InputError, with the reason, for a model that cannot be
/// carried over or that does not fit `seat`.
ImportedModel read_sb3_model(const std::string& file, const ImportOptions& source, const Seat& seat,
                             const std::string& python);

}  // namespace rollq
