#include "producer/drivers/sampling_plan.h"

#include <fmt/format.h>

#include <numeric>

#include "lib/core/columns.h"
#include "lib/core/error.h"

namespace rollq {
namespace {

std::string plan_column(std::int64_t order, std::string_view part) {
  return fmt::format("{}/{}", order, part);
}

std::string policy_column(std::int64_t order, std::size_t place) {
  return plan_column(order, place == 0 ? "policy" : fmt::format("policy/{}", place));
}

void save_policies(Columns& columns, std::int64_t order, const PolicySet& policies,
                   const PolicySet& newest) {
  columns.set(policy_column(order, 0), Column::of(policies.front()->content));
  if (policies.size() == 1) return;
  const auto shared =
      columns.add<std::int32_t>(plan_column(order, "shared"), {std::ssize(policies)});
  for (std::size_t place = 1; place < policies.size(); ++place) {
    const auto same = std::ranges::find_if(newest, [&](const SharedBlob& blob) {
      return blob->ref.hash == policies[place]->ref.hash;
    });
    shared[place] = same == newest.end() ? -1 : static_cast<std::int32_t>(same - newest.begin());
    if (shared[place] >= 0) continue;
    columns.set(policy_column(order, place), Column::of(policies[place]->content));
  }
}

PolicySet load_policies(const Columns& columns, std::int64_t order, const PolicySet& newest) {
  const auto stored = [&](std::size_t place) {
    const ByteView policy = columns.get<std::uint8_t>(policy_column(order, place));
    return make_blob({policy.begin(), policy.end()});
  };
  PolicySet policies{stored(0)};
  const Column* shared = columns.find(plan_column(order, "shared"));
  while (shared != nullptr && policies.size() < shared->size()) {
    const std::int32_t same = shared->as<std::int32_t>()[policies.size()];
    policies.push_back(same >= 0 && same < std::ssize(newest) ? newest[same]
                                                              : stored(policies.size()));
  }
  return policies;
}

void save_histories(Columns& columns, std::int64_t order, const std::vector<LaneState>& lanes) {
  Bytes parts;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> counts;
  for (const LaneState& lane : lanes) {
    lane.history.append_to(parts, sizes);
    counts.push_back(lane.history.size());
  }
  if (sizes.empty()) return;
  columns.set(plan_column(order, "history"), Column::of(parts));
  columns.set(plan_column(order, "history_sizes"), Column::of(sizes));
  columns.set(plan_column(order, "history_counts"), Column::of(counts));
}

void load_histories(const Columns& columns, std::int64_t order, std::vector<LaneState>& lanes) {
  if (columns.find(plan_column(order, "history")) == nullptr) return;
  ByteView parts = columns.get<std::uint8_t>(plan_column(order, "history"));
  auto sizes = columns.get<std::int64_t>(plan_column(order, "history_sizes"));
  const auto counts =
      columns.get<std::int64_t>(plan_column(order, "history_counts"), {std::ssize(lanes)});
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    if (counts[lane] < 0 || counts[lane] > std::ssize(sizes)) {
      throw FormatError("damaged checkpoint: its lanes' histories are cut short");
    }
    const auto own = sizes.first(static_cast<std::size_t>(counts[lane]));
    lanes[lane].history = LaneHistory(parts, own);
    parts = parts.subspan(std::accumulate(own.begin(), own.end(), std::int64_t{0}));
    sizes = sizes.subspan(own.size());
  }
}

}  // namespace

SamplingPlan::SamplingPlan(const RolloutSettings& settings, const PolicySet& first_policies) {
  for (int batch = 0; batch <= settings.lag; ++batch) {
    orders_.push_back(std::make_shared<const BatchOrder>(BatchOrder{
        batch, first_policies, std::vector<LaneState>(static_cast<std::size_t>(settings.lanes))}));
  }
}

SamplingPlan::SamplingPlan(const RolloutSettings& settings, std::int64_t updates, ByteView saved,
                           const PolicySet& newest) {
  const Columns columns = decode_columns(saved);
  for (int index = 0; index <= settings.lag; ++index) {
    BatchOrder order{updates + index, load_policies(columns, index, newest)};
    if (const std::string steps = plan_column(index, "steps"); columns.find(steps) != nullptr) {
      order.steps = columns.get<std::int64_t>(steps, {1}).front();
    }
    ByteView states = columns.get<std::uint8_t>(plan_column(index, "lane_states"));
    for (const std::int64_t size :
         columns.get<std::int64_t>(plan_column(index, "lane_sizes"), {settings.lanes})) {
      if (size < 0 || size > std::ssize(states)) {
        throw FormatError("damaged checkpoint: its lanes' states are cut short");
      }
      order.lane_states.push_back({Bytes(states.begin(), states.begin() + size)});
      states = states.subspan(static_cast<std::size_t>(size));
    }
    load_histories(columns, index, order.lane_states);
    orders_.push_back(std::make_shared<const BatchOrder>(std::move(order)));
  }
}

SamplingPlan::SharedOrder SamplingPlan::advance(std::vector<LaneState> lane_states,
                                                PolicySet policies, std::int64_t steps) {
  orders_.push_back(std::make_shared<const BatchOrder>(
      BatchOrder{orders_.back()->batch + 1, std::move(policies), std::move(lane_states), steps}));
  orders_.pop_front();
  return orders_.back();
}

Bytes SamplingPlan::save() const {
  Columns columns;
  for (const SharedOrder& order : orders_) {
    Bytes states;
    std::vector<std::int64_t> sizes;
    const std::int64_t index = order->batch - orders_.front()->batch;
    for (const auto& [saved, history] : order->lane_states) {
      states.insert(states.end(), saved.begin(), saved.end());
      sizes.push_back(std::ssize(saved));
    }
    save_policies(columns, index, order->policies, orders_.back()->policies);
    columns.set(plan_column(index, "lane_states"), Column::of(states));
    columns.set(plan_column(index, "lane_sizes"), Column::of(sizes));
    save_histories(columns, index, order->lane_states);
    columns.set(plan_column(index, "steps"), Column::of(std::span(&order->steps, 1)));
  }
  return encode_columns(columns);
}

}  // namespace rollq
