#include "lib/core/memory.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <new>

#include "lib/core/cgroup.h"

namespace rollq {
namespace {

std::string lack_of_memory_for(std::string_view what) {
  return fmt::format("the {} of memory here are too little for {}", format_bytes(usable_memory()),
                     what);
}

}  // namespace

std::int64_t usable_memory() {
  static const std::int64_t kBytes = [] {
    const std::int64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    rlimit addresses{};
    getrlimit(RLIMIT_AS, &addresses);
    return std::min(static_cast<std::int64_t>(std::min<rlim_t>(addresses.rlim_cur, machine)),
                    cgroup_limits().memory.value_or(machine));
  }();
  return kBytes;
}

std::string format_bytes(std::int64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  if (amount >= 1e9) return fmt::format("{:.1f} GB", amount / 1e9);
  return amount >= 1e6 ? fmt::format("{:.0f} MB", amount / 1e6)
                       : fmt::format("{:.0f} kB", amount / 1e3);
}

void throw_out_of_memory(std::string_view what) { throw OutOfMemory(lack_of_memory_for(what)); }

bool is_out_of_memory(const std::exception& error) {
  const std::string_view words = error.what();
  return dynamic_cast<const OutOfMemory*>(&error) != nullptr ||
         dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
         words.find("can't allocate memory") != std::string_view::npos ||
         is_out_of_gpu_memory(error);
}

bool is_out_of_gpu_memory(const std::exception& error) {
  constexpr std::array kSigns{"CUDA out of memory", "CUDA error: out of memory",
                              "_STATUS_ALLOC_FAILED", "DEVICE_ALLOCATION_FAILED"};
  const std::string_view words = error.what();
  return std::ranges::any_of(
      kSigns, [&](const char* sign) { return words.find(sign) != std::string_view::npos; });
}

std::string explain(const std::exception& error, std::string_view what) {
  if (is_out_of_gpu_memory(error) && dynamic_cast<const OutOfMemory*>(&error) == nullptr) {
    return fmt::format("the GPU's free memory is too little for {}. {}", what, error.what());
  }
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? lack_of_memory_for(what)
                                                                : error.what();
}

}  // namespace rollq
