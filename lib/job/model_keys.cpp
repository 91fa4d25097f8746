#include "lib/job/model_keys.h"

namespace rollq {

void describe_model(SettingKeys& keys, ModelSettings& model, const std::filesystem::path& folder) {
  keys.add("hidden", whole_list_field(model.hidden, 1, 16'384, 16), OnResume::fixed,
           "The widths of the hidden layers; `[]` is a linear model. A critic is a second network "
           "of the same widths.");
  keys.add("activation", enum_field(model.activation, {"tanh", "relu", "elu"}), OnResume::fixed,
           "Follows each hidden layer.");
  keys.add("observation_filter", enum_field(model.observation_filter, {"none", "mean_std"}),
           OnResume::fixed,
           "`mean_std` standardises observations by their running mean and standard deviation.");
  keys.add("log_std", real_field(model.log_std, -10, 5), OnResume::fixed,
           "For continuous actions, the logarithm of the standard deviation that training starts "
           "from.");
  keys.add("init_from", path_field(model.init_from, folder), OnResume::ignored,
           "A run folder or checkpoint file whose weights the job starts from.");
}

}  // namespace rollq
