#include "lib/broker/gpu_split.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/broker/resources.h"
#include "lib/core/error.h"

namespace rollq {
namespace {

/// The device of each rollout that fits, in the order of the devices.
std::vector<std::size_t> rollout_places(const Resources& left, int each_rollout) {
  std::vector<std::size_t> places;
  for (std::size_t device = 0; device < left.milligpus.size(); ++device) {
    places.insert(places.end(), left.milligpus[device] / each_rollout, device);
  }
  return places;
}

Resources left_by_learner(const std::vector<GpuShare>& gpus, const GpuWishes& wishes) {
  Resources left;
  for (const GpuShare& gpu : gpus) left.milligpus.push_back(gpu.milligpus);
  for (int jobs = 1; jobs <= wishes.jobs; ++jobs) {
    Resources next = left;
    if (next.reserve({0, wishes.each_job}) &&
        std::ssize(rollout_places(next, wishes.each_rollout)) >= jobs) {
      left = next;
    } else if (jobs == 1) {
      throw UnavailableError(fmt::format(
          "the learner's {} and a rollout's {} do not fit together on this machine (--devices {}); "
          "lower train.gpus and rollout.gpus, or leave both out so that they share it",
          describe({0, wishes.each_job}), describe({0, wishes.each_rollout}), devices_flag(gpus)));
    }
  }
  return left;
}

}  // namespace

GpuSplit split_gpus(const std::vector<GpuShare>& gpus, const GpuWishes& wishes) {
  const Resources left = left_by_learner(gpus, wishes);
  GpuSplit split;
  for (std::size_t device = 0; device < gpus.size(); ++device) {
    const int taken = gpus[device].milligpus - left.milligpus[device];
    if (taken > 0) split.learner.push_back({gpus[device].name, taken});
  }
  const std::vector<std::size_t> places = rollout_places(left, wishes.each_rollout);
  const auto workers = std::min<std::size_t>(wishes.workers, places.size());
  split.workers.resize(workers);
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (workers == 0 && (i == 0 || places[i] != places[i - 1])) split.workers.emplace_back();
    auto& own = workers == 0 ? split.workers.back() : split.workers[i * workers / places.size()];
    const std::string& name = gpus[places[i]].name;
    if (own.empty() || own.back().name != name) own.push_back({name, 0});
    own.back().milligpus += wishes.each_rollout;
  }
  return split;
}

}  // namespace rollq
