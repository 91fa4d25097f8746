// Sums of wire::Usage.
#pragma once

#include <cmath>

#include "schema/common_generated.h"

namespace rollq {

/// Its members by name, since the generated constructor takes six numbers.
struct Usage {
  double environment_cpu = 0;
  double inference_cpu = 0;
  double transfer_cpu = 0;
  double learning_cpu = 0;
  double inference_device = 0;
  double learning_device = 0;

  /// A number from another process that is no duration counts as 0.
  static Usage of(const wire::Usage& sent) {
    const auto sound = [](double seconds) {
      return std::isfinite(seconds) && seconds > 0 ? seconds : 0;
    };
    return {sound(sent.environment_cpu()),  sound(sent.inference_cpu()),
            sound(sent.transfer_cpu()),     sound(sent.learning_cpu()),
            sound(sent.inference_device()), sound(sent.learning_device())};
  }

  wire::Usage to_wire() const {
    return {environment_cpu, inference_cpu,    transfer_cpu,
            learning_cpu,    inference_device, learning_device};
  }

  Usage& operator+=(const Usage& more) {
    environment_cpu += more.environment_cpu;
    inference_cpu += more.inference_cpu;
    transfer_cpu += more.transfer_cpu;
    learning_cpu += more.learning_cpu;
    inference_device += more.inference_device;
    learning_device += more.learning_device;
    return *this;
  }
};

inline void add_usage(wire::Usage& sum, const Usage& more) {
  sum = (Usage::of(sum) += more).to_wire();
}

}  // namespace rollq
