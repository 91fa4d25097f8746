#include "lib/backends/torch/module.h"

#include "lib/backends/torch/models.h"
#include "lib/backends/torch/work_counts.h"

extern "C" [[gnu::visibility("default")]] const rollq::TorchModule kRollqTorchModule{
    .make_actor = rollq::nn::make_actor,
    .make_trainer = rollq::nn::make_trainer,
    .read_script_model = rollq::nn::read_script_model,
    .script_state_dict = rollq::nn::script_state_dict,
    .make_postprocessor = rollq::nn::make_postprocessor,
    .device_use = rollq::nn::device_use,
    .arithmetic_of = rollq::nn::arithmetic_of,
    .count_work = rollq::nn::count_work};
