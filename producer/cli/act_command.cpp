// A policy that another program calls, through the same Actor as a worker's.
#include <fmt/ranges.h>

#include <array>
#include <cmath>

#include "lib/backends/backend.h"
#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/text.h"
#include "lib/job/seat_model.h"
#include "lib/model/finite.h"
#include "producer/cli/json_lines.h"
#include "producer/cli/policy_commands.h"

namespace rollq {
namespace {

void flatten_into(const Json& value, const std::string& key, std::vector<float>& numbers) {
  if (value.is_array()) {
    for (const Json& item : value) flatten_into(item, key, numbers);
  } else if (value.is_boolean()) {
    numbers.push_back(value.get<bool>() ? 1 : 0);
  } else if (value.is_number() && std::isfinite(value.get<float>())) {
    numbers.push_back(value.get<float>());
  } else {
    throw InputError(fmt::format("{} holds {}, where a finite 32-bit number should be", key,
                                 shortened(json_text(value), 40)));
  }
}

/// The member `key`: a list of so many rows, each flat or nested. Empty if there is none.
std::vector<float> rows_in(const Json& request, const std::string& key, std::size_t rows,
                           std::size_t width) {
  std::vector<float> numbers;
  if (!request.contains(key)) return numbers;
  const Json& list = request[key];
  if (!list.is_array() || list.size() != rows) {
    throw InputError(fmt::format("{} must be a list with a row for each observation", key));
  }
  for (const Json& row : list) {
    const std::size_t before = numbers.size();
    flatten_into(row, key, numbers);
    if (numbers.size() - before == width) continue;
    throw InputError(fmt::format("a row of {} has {}, and this policy takes {}", key,
                                 counted(std::ssize(numbers) - before, "number"), width));
  }
  return numbers;
}

Bytes as_bytes(const std::vector<float>& numbers, std::string_view what, float most) {
  Bytes bytes;
  bytes.reserve(numbers.size());
  for (const float number : numbers) {
    if (number < 0 || number > most || number != std::floor(number)) {
      throw InputError(
          fmt::format("{} holds {}, and takes whole numbers from 0 to {}", what, number, most));
    }
    bytes.push_back(static_cast<std::uint8_t>(number));
  }
  return bytes;
}

Json json_rows(std::span<const float> numbers, std::size_t rows, std::size_t width) {
  Json list = Json::array();
  for (std::size_t row = 0; row < rows; ++row) {
    const auto values = numbers.subspan(row * width, width);
    list.push_back(std::vector(values.begin(), values.end()));
  }
  return list;
}

void check_request(const Json& request) {
  const std::array<std::string, 4> keys{"observation", "mask", "state", "greedy"};
  if (!request.contains("observation") || !request["observation"].is_array()) {
    throw InputError(R"(write an object with a list of rows, such as {"observation": [[0, 1]]})");
  }
  for (const auto& [key, value] : request.items()) {
    if (!holds(keys, key)) {
      throw InputError(fmt::format("unknown key '{}'; {}", printable(key), suggest(key, keys)));
    }
    if (key == "greedy" && !value.is_boolean()) throw InputError("greedy takes true or false");
  }
}

class CalledPolicy {
 public:
  CalledPolicy(const SavedPolicy& saved, std::uint64_t seed)
      : saved_(saved),
        policy_(saved.seated.policy),
        model_(policy_.model),
        actor_(make_actor(model_, {})),
        seed_(seed) {
    actor_->load(policy_.weights);
  }

  Json answer(const Json& request) {
    if (request.is_object() && request.empty()) return saved_.description;
    check_request(request);
    const std::size_t rows = request["observation"].size();
    std::vector<float> seen = rows_in(request, "observation", rows, model_.input().size);
    const Bytes pixels = model_.input().bytes ? as_bytes(seen, "an image", 255) : Bytes();
    policy_.filter.apply(seen, seen);
    const Bytes masks = masks_in(request, rows);
    std::vector<float> state = rows_in(request, "state", rows, model_.state_size());
    state.resize(rows * model_.state_size());
    std::vector<RandomStream> random = streams(request.value("greedy", true) ? 0 : rows);

    std::vector<std::int32_t> choices(rows);
    std::vector<float> drawn(rows * model_.action_size());
    std::vector<float> log_probs(rows);
    std::vector<float> scores(rows * model_.score_size());
    actor_->act({seen, random, pixels, masks, state, policy_.exploration},
                {choices, drawn, log_probs, state, scores});
    if (!all_finite(scores)) {
      throw InputError("the network's output is not finite; the observation may be far too large");
    }
    return {{"action", model_.has_one_choice() ? Json(choices) : scaled(drawn, rows)},
            {"scores", json_rows(scores, rows, model_.score_size())},
            {"next_state", json_rows(state, rows, model_.state_size())}};
  }

 private:
  Bytes masks_in(const Json& request, std::size_t rows) const {
    Bytes masks = as_bytes(rows_in(request, "mask", rows, model_.mask_size()), "mask", 1);
    const std::vector<int> parts = model_.choice_counts();
    for (ByteView rest = masks; !rest.empty();) {
      for (const int choices : parts) {
        if (!holds(rest.first(choices), 1)) throw InputError("a mask allows no action");
        rest = rest.subspan(choices);
      }
    }
    return masks;
  }

  std::vector<RandomStream> streams(std::size_t rows) {
    std::vector<RandomStream> random(rows);
    for (RandomStream& stream : random) {
      stream = RandomStream(derive_key(seed_, Purpose::action, draws_++));
    }
    return random;
  }

  Json scaled(std::span<const float> drawn, std::size_t rows) const {
    const std::size_t size = model_.action_size();
    std::vector<float> actions(drawn.size());
    for (std::size_t first = 0; first < drawn.size(); first += size) {
      scale_action(saved_.seated.seat.action, drawn.subspan(first, size),
                   std::span(actions).subspan(first, size));
    }
    return json_rows(actions, rows, size);
  }

  const SavedPolicy& saved_;
  const Policy& policy_;
  const ModelSpec& model_;
  std::unique_ptr<Actor> actor_;
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
};

}  // namespace

Output act_command(const Options& options, std::uint64_t seed, const std::string& spaces) {
  const SavedPolicy saved = saved_policy(options, spaces);
  CalledPolicy policy(saved, seed);
  return answer_lines(options, [&](const Json& request) { return policy.answer(request); });
}

}  // namespace rollq
