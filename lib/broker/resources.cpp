#include "lib/broker/resources.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace rollq {
namespace {

/// Such shares would all fit on one device, and leave the others idle.
constexpr int kLargestSpreadShare = 10;

int thousandths(double amount) {
  // 0.29 × 1000 is a hair under 290.
  constexpr double kRoundingError = 1e-6;
  if (amount <= 0) return 0;
  return std::max(1, static_cast<int>(std::floor(amount * kWhole + kRoundingError)));
}

int devices_in(const wire::Demand& demand) { return (demand.milligpus() - 1) / kWhole + 1; }
int share_of_each(const wire::Demand& demand) { return std::min(demand.milligpus(), kWhole); }

/// -1 if there is none.
int first_device_for(const wire::Demand& demand, const std::vector<int>& free) {
  const int count = devices_in(demand);
  const bool spreads = demand.milligpus() <= kLargestSpreadShare;
  int best = -1;
  for (int first = 0; first + count <= std::ssize(free); ++first) {
    const int least = *std::min_element(free.begin() + first, free.begin() + first + count);
    if (least < share_of_each(demand)) continue;
    if (best < 0 || (spreads ? least > free[best] : least < free[best])) best = first;
  }
  return best;
}

}  // namespace

wire::Demand demand_of(double cpus, double gpus) { return {thousandths(cpus), thousandths(gpus)}; }

wire::Demand demand_after(int crashes, const wire::Demand& demand, const std::vector<int>& gpus) {
  if (crashes == 0 || demand.milligpus() == 0 || gpus.empty()) return demand;
  const int share = std::ranges::max(gpus) / (crashes == 1 ? 2 : 1);
  return {demand.millicpus(), std::max(demand.milligpus(), share)};
}

std::string describe(const wire::Demand& demand) {
  const auto amount = [](int milli, const char* unit) {
    return fmt::format("{:g} {}{}", 1.0 * milli / kWhole, unit, milli > kWhole ? "s" : "");
  };
  if (demand.milligpus() == 0) return amount(demand.millicpus(), "CPU");
  if (demand.millicpus() == 0) return amount(demand.milligpus(), "GPU");
  return fmt::format("{} and {}", amount(demand.millicpus(), "CPU"),
                     amount(demand.milligpus(), "GPU"));
}

bool Resources::has_room(const wire::Demand& demand) const {
  if (demand.millicpus() < 0 || demand.milligpus() < 0) return false;
  return demand.millicpus() <= millicpus &&
         (demand.milligpus() == 0 || first_device_for(demand, milligpus) >= 0);
}

std::optional<Reservation> Resources::reserve(const wire::Demand& demand) {
  if (!has_room(demand)) return std::nullopt;
  millicpus -= demand.millicpus();
  if (demand.milligpus() == 0) return Reservation{demand};
  const int first = first_device_for(demand, milligpus);
  for (int i = 0; i < devices_in(demand); ++i) milligpus[first + i] -= share_of_each(demand);
  return Reservation{demand, first};
}

void Resources::release(const Reservation& reservation) {
  millicpus += reservation.demand.millicpus();
  for (int i = 0; reservation.gpu >= 0 && i < devices_in(reservation.demand); ++i) {
    milligpus.at(reservation.gpu + i) += share_of_each(reservation.demand);
  }
}

}  // namespace rollq
