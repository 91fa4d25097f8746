// Cores and GPUs in fixed point, so that ten tenths fill one exactly.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schema/common_generated.h"

namespace rollq {

/// One core, or one GPU.
constexpr int kWhole = 1000;

/// Rounds down, so that three thirds fit in one, but never to nothing.
wire::Demand demand_of(double cpus, double gpus);

/// A job that has crashed may have lacked GPU memory. So it next takes half of the largest of the
/// shares in `gpus`, and then all of it.
wire::Demand demand_after(int crashes, const wire::Demand& demand, const std::vector<int>& gpus);

/// "1 CPU and 0.5 GPU"
std::string describe(const wire::Demand& demand);

struct Reservation {
  wire::Demand demand;
  /// The device that holds its share, or the first of several; -1 for none.
  int gpu = -1;
};

/// What is free on one worker or learner.
struct Resources {
  int millicpus = 0;
  std::vector<int> milligpus;

  bool has_room(const wire::Demand& demand) const;

  /// A GPU share goes to the fullest device that it fits on, but a hundredth or less to the
  /// emptiest. Several GPUs are the first free ones that are neighbours. Empty if there is no room.
  std::optional<Reservation> reserve(const wire::Demand& demand);
  void release(const Reservation& reservation);
};

}  // namespace rollq
