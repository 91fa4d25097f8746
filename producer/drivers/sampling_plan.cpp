#include "producer/drivers/sampling_plan.h"

#include <fmt/format.h>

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

}  // namespace

SamplingPlan::SamplingPlan(const RolloutSettings& settings, const PolicySet& first_policies) {
  for (int batch = 0; batch <= settings.lag; ++batch) {
    orders_.push_back(std::make_shared<const BatchOrder>(BatchOrder{
        batch, first_policies, std::vector<Bytes>(static_cast<std::size_t>(settings.lanes))}));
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
      order.lane_states.emplace_back(states.begin(), states.begin() + size);
      states = states.subspan(static_cast<std::size_t>(size));
    }
    orders_.push_back(std::make_shared<const BatchOrder>(std::move(order)));
  }
}

SamplingPlan::SharedOrder SamplingPlan::advance(std::vector<Bytes> lane_states, PolicySet policies,
                                                std::int64_t steps) {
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
    for (const Bytes& state : order->lane_states) {
      states.insert(states.end(), state.begin(), state.end());
      sizes.push_back(std::ssize(state));
    }
    const std::int64_t index = order->batch - orders_.front()->batch;
    save_policies(columns, index, order->policies, orders_.back()->policies);
    columns.set(plan_column(index, "lane_states"), Column::of(states));
    columns.set(plan_column(index, "lane_sizes"), Column::of(sizes));
    columns.set(plan_column(index, "steps"), Column::of(std::span(&order->steps, 1)));
  }
  return encode_columns(columns);
}

}  // namespace rollq
