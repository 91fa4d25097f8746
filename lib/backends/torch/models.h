// Actors and trainers in LibTorch. Programs reach them through module.h.
#pragma once

#include <memory>
#include <string>

#include "lib/model/actor.h"
#include "lib/model/backend_choice.h"
#include "lib/model/postprocessor.h"
#include "lib/model/state_dict.h"
#include "lib/model/trainer.h"

namespace rollq::nn {

std::unique_ptr<Actor> make_actor(const ModelSpec& spec, const BackendChoice& choice);
std::unique_ptr<Trainer> make_trainer(const ModelSpec& spec, const BackendChoice& choice,
                                      const Script& loss);
Columns read_script_model(ModelSpec& spec);
StateDict script_state_dict(const ModelSpec& spec, const Columns& weights);
std::unique_ptr<Postprocessor> make_postprocessor(const Script& script);
DeviceUse device_use();
std::string arithmetic_of(const BackendChoice& choice);

}  // namespace rollq::nn
