#include "lib/datasets/log_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <map>

#include "lib/batch/returns.h"
#include "lib/batch/rows.h"
#include "lib/core/portable_math.h"
#include "lib/datasets/column_map.h"
#include "lib/datasets/packed_column.h"
#include "lib/datasets/seat_note.h"
#include "lib/job/seat_model.h"

namespace rollq {
namespace {

/// A line ends with the first episode to end past this many rows, or where it would get too large.
constexpr std::size_t kRowsInLine = 1000;
constexpr std::size_t kMaxNumbersInLine = std::size_t{4} << 20;

template <class Real>
void put_real(std::string& text, Real number) {
  const std::size_t start = text.size();
  // Readers go through a double, which spoils the shortest form of one tiny float.
  std::abs(number) < 1e-20 ? fmt::format_to(std::back_inserter(text), "{}", double{number})
                           : fmt::format_to(std::back_inserter(text), "{}", number);
  if (text.find_first_of(".e", start) == std::string::npos) text += ".0";
}

template <class Number>
void put_nested(std::string& text, std::span<const Number> numbers,
                std::span<const std::int64_t> shape) {
  if (shape.empty()) {
    if constexpr (std::is_floating_point_v<Number>) {
      put_real(text, numbers.front());
    } else {
      text += std::to_string(numbers.front());
    }
    return;
  }
  text += '[';
  for (std::int64_t i = 0; i < shape.front(); ++i) {
    const std::size_t size = numbers.size() / shape.front();
    if (i > 0) text += ',';
    put_nested(text, numbers.subspan(i * size, size), shape.subspan(1));
  }
  text += ']';
}

/// Rounds to the 11 significant bits of a float16.
double as_half(double number) {
  const int exponent = std::max(std::ilogb(number), -14) - 10;
  return std::ldexp(std::nearbyint(std::ldexp(number, -exponent)), exponent);
}

/// One action as its environment takes it, from a row in the environment's units.
class ActionText {
 public:
  ActionText(std::string& text, std::span<const float> row, std::size_t choices)
      : text_(text), choices_(row.first(choices)), numbers_(row.subspan(choices)) {}

  void put(const Space& space) {
    if (!space.has_members())
      return space.kind == Space::Kind::box ? put_box(space) : put_choices(space);
    const bool is_dict = space.kind == Space::Kind::dict;
    text_ += is_dict ? '{' : '[';
    for (const Space* member : space.members_in_row_order()) {
      if (is_dict) text_ += logs::json_text(member->name) + ":";
      put(*member);
      text_ += ',';
    }
    if (text_.ends_with(',')) text_.pop_back();
    text_ += is_dict ? '}' : ']';
  }

 private:
  void put_choices(const Space& leaf) {
    std::vector<std::int64_t> values(leaf.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<std::int64_t>(choices_[i]) + leaf.start_at(i);
    }
    choices_ = choices_.subspan(values.size());
    put_nested<std::int64_t>(text_, values, leaf.shape);
  }

  void put_box(const Space& leaf) {
    const std::span<const float> own = numbers_.first(leaf.size());
    numbers_ = numbers_.subspan(own.size());
    if (leaf.dtype == "float32") return put_nested(text_, own, leaf.shape);
    std::vector<double> values(own.size());
    for (std::size_t i = 0; i < own.size(); ++i) {
      values[i] = std::clamp<double>(own[i], leaf.low_at(i), leaf.high_at(i));
      if (leaf.dtype == "float16") values[i] = as_half(values[i]);
    }
    if (leaf.dtype.starts_with("float")) return put_nested<double>(text_, values, leaf.shape);
    std::vector<std::int64_t> wholes(own.size());
    std::ranges::transform(values, wholes.begin(), [](double x) { return std::llrint(x); });
    put_nested<std::int64_t>(text_, wholes, leaf.shape);
  }

  std::string& text_;
  std::span<const float> choices_;
  std::span<const float> numbers_;
};

/// One policy's rows as SampleBatches, each without its braces and its type.
class BatchWriter {
 public:
  BatchWriter(const PolicyRows& part, bool whole_episodes)
      : seat_(part.seat),
        action_(seat_.spaces().action),
        rows_(part.rows),
        writes_steps_(whole_episodes) {
    std::map<std::pair<std::int64_t, std::int32_t>, std::int64_t> counts;
    std::size_t finals = 0;
    const std::vector<RowSegment> segments = segments_of(rows_);
    for (std::size_t index = 0; index < segments.size(); ++index) {
      const auto [begin, end, ending] = segments[index];
      std::int64_t& step = counts[{rows_.get<std::int64_t>(row::kEpisode)[begin],
                                   rows_.get<std::int32_t>(row::kAgent)[begin]}];
      for (std::size_t i = begin; i < end; ++i) {
        places_.push_back({segments[index], index, finals, step++});
      }
      if (ending != SegmentEnd::terminated) ++finals;
    }
  }

  bool has_more() const { return end_ < places_.size(); }
  std::size_t rows_written() const { return end_ - begin_; }

  std::string next() {
    advance();
    text_ = R"("obs":)";
    put_observations(0);
    text_ += R"(,"new_obs":)";
    put_observations(1);
    put_each("actions", [&](std::size_t i) { put_action(i); });
    if (!seat_.action.low.empty()) put_column<float>(logs::kDrawnActions, row::kAction);
    put_column<float>("rewards", row::kReward);
    put_flags("terminateds", row::kTerminated);
    put_flags("truncateds", row::kTruncated);
    put_column<float>("action_logp", row::kLogProb);
    const auto log_probs = rows_.get<float>(row::kLogProb);
    put_each("action_prob",
             [&](std::size_t i) { put_real(text_, portable::exp(double{log_probs[i]})); });
    put_column<std::int64_t>("eps_id", row::kEpisode);
    put_column<std::int32_t>("agent_index", row::kAgent);
    if (writes_steps_)
      put_each("t", [&](std::size_t i) { text_ += std::to_string(places_[i].step); });
    if (seat_.masked) {
      put_column<std::uint8_t>("action_mask", row::kMask);
      const Column masks = next_masks();
      put_each("next_action_mask",
               [&](std::size_t i) { put_row_of<std::uint8_t>(masks, i - begin_); });
    }
    put_each("infos", [&](std::size_t i) {
      text_ += i > begin_
                   ? "{}"
                   : fmt::format(R"({{"{}":{}}})", logs::kSeatNoteKey, logs::seat_note(seat_));
    });
    return std::move(text_);
  }

  /// As `next`, in arrays.
  Columns next_table() {
    advance();
    Columns table;
    table.set("obs", observation_column(0));
    table.set("new_obs", observation_column(1));
    text_.clear();
    put_list([&](std::size_t i) { put_action(i); });
    table.set("actions", Column::of(bytes_of(text_)));
    // The fields of a struct do not say whether they are a Tuple's, and so in which order they lie.
    if (!seat_.action.low.empty() || action_.has_members()) {
      table.set(logs::kDrawnActions, own_rows(row::kAction));
    }
    table.set("rewards", own_rows(row::kReward));
    table.set("terminateds", own_rows(row::kTerminated));
    table.set("truncateds", own_rows(row::kTruncated));
    const auto log_probs = table.set("action_logp", own_rows(row::kLogProb)).as<float>();
    std::ranges::transform(log_probs, table.add<double>("action_prob", {rows_count()}).begin(),
                           [](double log_prob) { return portable::exp(log_prob); });
    table.set("eps_id", own_rows(row::kEpisode));
    table.set("agent_index", own_rows(row::kAgent));
    if (writes_steps_) {
      std::ranges::transform(std::span(places_).subspan(begin_, rows_written()),
                             table.add<std::int64_t>("t", {rows_count()}).begin(), &Place::step);
    }
    if (!seat_.masked) return table;
    table.set("action_mask", own_rows(row::kMask));
    table.set("next_action_mask", next_masks());
    return table;
  }

 private:
  struct Place {
    RowSegment segment;
    /// The number of the segment, among all and among those with a final observation.
    std::size_t index = 0;
    std::size_t final_index = 0;
    std::int64_t step = 0;
  };

  void advance() {
    const std::size_t size = seat_.observation.size() * seat_.frame_stack;
    const std::size_t numbers = kMaxNumbersInLine * (seat_.observation.is_image() ? 8 : 1);
    const std::size_t most = std::max<std::size_t>(numbers / (size + 16), 1);
    begin_ = end_;
    end_ = places_[std::min(begin_ + kRowsInLine, places_.size()) - 1].segment.end;
    end_ = std::min(end_, begin_ + most);
  }

  std::int64_t rows_count() const { return static_cast<std::int64_t>(rows_written()); }

  Column own_rows(std::string_view name) const {
    const Column& all = rows_.at(name);
    Shape shape = all.shape();
    shape.front() = rows_count();
    Column own(all.dtype(), shape);
    const std::size_t size = own.bytes().size();
    std::ranges::copy(all.bytes().subspan(size / rows_written() * begin_, size),
                      own.bytes().begin());
    return own;
  }

  template <class PutRow>
  void put_each(std::string_view name, const PutRow& put_row) {
    text_ += fmt::format(R"(,"{}":)", name);
    put_list(put_row);
  }

  template <class PutRow>
  void put_list(const PutRow& put_row) {
    for (std::size_t i = begin_; i < end_; ++i) {
      text_ += i == begin_ ? '[' : ',';
      put_row(i);
    }
    text_ += ']';
  }

  template <class Number>
  void put_row_of(const Column& column, std::size_t i) {
    const std::size_t size = column.row_size();
    put_nested(text_, column.as<Number>().subspan(i * size, size),
               std::span(column.shape()).subspan(1));
  }

  template <class Number>
  void put_column(std::string_view name, std::string_view own_name) {
    const Column& column = rows_.at(own_name);
    put_each(name, [&](std::size_t i) { put_row_of<Number>(column, i); });
  }

  void put_flags(std::string_view name, std::string_view own_name) {
    const auto flags = rows_.get<std::uint8_t>(own_name);
    put_each(name, [&](std::size_t i) { text_ += flags[i] != 0 ? "true" : "false"; });
  }

  /// The frame `ahead` steps after row i's. Nothing follows a terminated row, so its own stands in.
  template <class Element>
  std::span<const Element> frame_at(std::size_t i, std::int64_t ahead) const {
    const Place& place = places_[i];
    const std::int64_t within = static_cast<std::int64_t>(i - place.segment.begin) + ahead;
    const auto frame = [&](std::string_view name, std::size_t index) {
      const std::size_t size = seat_.observation.size();
      return rows_.get<Element>(name).subspan(index * size, size);
    };
    if (within < 0) {
      return frame(row::kEarlierFrames, (place.index + 1) * (seat_.frame_stack - 1) + within);
    }
    if (i + ahead < place.segment.end) return frame(row::kObservation, i + ahead);
    if (place.segment.ending == SegmentEnd::terminated) return frame(row::kObservation, i);
    return frame(row::kFinalObservation, place.final_index);
  }

  /// All that the policy saw, with the channels of a grid last, as RLlib has them.
  template <class Element>
  std::vector<Element> observations(std::int64_t ahead, std::size_t channels) const {
    const std::size_t size = seat_.observation.size() * seat_.frame_stack;
    const std::size_t stride = channels * seat_.frame_stack;
    const std::size_t points = size / stride;
    std::vector<Element> all(rows_written() * size);
    for (std::size_t i = begin_; i < end_; ++i) {
      for (int age = 0; age < seat_.frame_stack; ++age) {
        const auto frame = frame_at<Element>(i, ahead + age + 1 - seat_.frame_stack);
        Element* const to = &all[(i - begin_) * size + age * channels];
        for (std::size_t channel = 0; channel < channels; ++channel) {
          for (std::size_t point = 0; point < points; ++point) {
            to[point * stride + channel] = frame[channel * points + point];
          }
        }
      }
    }
    return all;
  }

  Column observation_column(std::int64_t ahead) const {
    const Shape& own = seat_.observation.shape;
    const bool is_grid = own.size() == 3;
    const Shape shape = is_grid ? Shape{rows_count(), own[1], own[2], own[0] * seat_.frame_stack}
                                : Shape{rows_count(), own[0] * seat_.frame_stack};
    // A vector is one point with many channels, so its frames follow one another.
    const std::size_t channels = own[0];
    return seat_.observation.is_image()
               ? Column::of(observations<std::uint8_t>(ahead, channels), shape)
               : Column::of(observations<float>(ahead, channels), shape);
  }

  void put_observations(std::int64_t ahead) {
    const Column seen = observation_column(ahead);
    if (seat_.observation.is_image()) {
      text_ += '"' + logs::pack_bytes(seen.bytes(), seen.shape()) + '"';
    } else {
      put_nested(text_, seen.as<float>(), seen.shape());
    }
  }

  void put_action(std::size_t i) {
    const FlatSpace& space = seat_.action;
    const Column& drawn = rows_.at(row::kAction);
    std::vector<float> scaled(space.size());
    if (space.kind == FlatSpace::Kind::discrete) {
      scaled.front() = static_cast<float>(drawn.as<std::int32_t>()[i]);
    } else {
      scale_action(space, drawn.as<float>().subspan(i * scaled.size(), scaled.size()), scaled);
    }
    // An environment that declares only its rows takes its choices and numbers as one.
    if (!seat_.declared && !space.low.empty()) return put_nested<float>(text_, scaled, space.shape);
    ActionText(text_, scaled, scaled.size() - space.low.size()).put(action_);
  }

  /// Where no mask is known to follow a row, all choices are legal.
  Column next_masks() const {
    const std::size_t size = seat_.action.mask_size();
    const Column* finals = rows_.find(row::kFinalMask);
    Bytes masks(rows_written() * size, 1);
    for (std::size_t i = begin_; i < end_; ++i) {
      const Place& place = places_[i];
      ByteView next;
      if (i + 1 < place.segment.end) {
        next = rows_.at(row::kMask).bytes().subspan((i + 1) * size, size);
      } else if (finals != nullptr && place.segment.ending != SegmentEnd::terminated) {
        next = finals->bytes().subspan(place.final_index * size, size);
      }
      std::ranges::copy(next, &masks[(i - begin_) * size]);
    }
    return Column::of(masks, {rows_count(), static_cast<std::int64_t>(size)});
  }

  const Seat& seat_;
  Space action_;
  const Columns& rows_;
  bool writes_steps_;
  std::vector<Place> places_;
  /// The rows of the last batch.
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::string text_;
};

}  // namespace

std::string rllib_lines(std::span<const PolicyRows> batch, bool whole_episodes) {
  std::string lines;
  for (const PolicyRows& part : batch) {
    if (part.rows.empty()) continue;
    const bool is_alone = batch.size() == 1 && part.policy.empty();
    for (BatchWriter writer(part, whole_episodes); writer.has_more();) {
      const std::string columns = writer.next();
      lines +=
          is_alone
              ? fmt::format(R"({{"type":"SampleBatch",{}}})", columns)
              : fmt::format(
                    R"({{"type":"MultiAgentBatch","count":{},"policy_batches":{{{}:{{{}}}}}}})",
                    writer.rows_written(), logs::json_text(part.policy), columns);
      lines += '\n';
    }
  }
  return lines;
}

void for_each_step_table(const PolicyRows& part, bool whole_episodes,
                         const std::function<void(const Columns&)>& take) {
  if (part.rows.empty()) return;
  for (BatchWriter writer(part, whole_episodes); writer.has_more();) take(writer.next_table());
}

}  // namespace rollq
