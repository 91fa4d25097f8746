#include "lib/model/postprocessor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/random.h"
#include "lib/core/text.h"
#include "lib/model/finite.h"
#include "lib/model/staged.h"

namespace rollq {
namespace {

constexpr std::string_view kRewardTerm = "reward";

Columns rows_of(const Columns& columns, const EpisodeRows& episode) {
  Columns part;
  for (const auto& [name, column] : columns) {
    Shape shape = column.shape();
    shape.front() = static_cast<std::int64_t>(episode.end - episode.begin);
    const std::span<std::uint8_t> bytes = part.set(name, Column(column.dtype(), shape)).bytes();
    const std::size_t start = episode.begin * column.row_size() * size_of(column.dtype());
    std::ranges::copy(column.bytes().subspan(start, bytes.size()), bytes.begin());
  }
  return part;
}

/// `like` is the column of that name that it replaces, if any.
void check_returned(const std::string& file, const std::string& name, const Column& column,
                    const Column* like, std::size_t rows) {
  const auto refuse = [&](const std::string& why) {
    throw InputError(
        fmt::format("{}: postprocess returned '{}' as {} for an episode of {} steps; {}", file,
                    name, describe(column.dtype(), column.shape()), rows, why));
  };
  if (like != nullptr && (column.dtype() != like->dtype() || column.shape() != like->shape())) {
    refuse("it must stay " + describe(like->dtype(), like->shape()));
  }
  if (column.rows() != rows) refuse("its first dimension must be the steps");
  if (column.dtype() == DType::f32 && !all_finite(column.as<float>())) {
    refuse("it holds NaN or infinity");
  }
}

/// For a file without a loss of its own. A column on the way to one that is read does no harm.
void check_read_by_built_in_loss(const std::string& file, const Columns& returned,
                                 const Columns& terms) {
  std::vector<std::string> read;
  for (const std::string_view name : {kRewardTerm, staged::kAdvantage, staged::kValueTarget}) {
    if (terms.find(name) != nullptr) read.emplace_back(name);
  }
  const bool has_effect =
      std::ranges::any_of(read, [&](const auto& name) { return returned.find(name) != nullptr; });
  for (const auto& [name, column] : returned) {
    if (holds(read, name)) continue;
    if (has_effect && terms.find(name) == nullptr && nearest(name, read).empty()) continue;
    throw InputError(fmt::format(
        "{}: postprocess returned '{}', which nothing would learn from. Define loss(batch, out) "
        "to use it, or return what the built-in loss reads; {}",
        file, name, suggest(name, read)));
  }
}

Columns joined_episodes(const std::string& file, const std::vector<Columns>& parts) {
  try {
    return concatenate(parts);
  } catch (const FormatError& error) {
    throw InputError(
        fmt::format("{}: postprocess must return the same names and shapes for every episode: {}",
                    file, error.what()));
  }
}

}  // namespace

Columns postprocess(Postprocessor& function, const Columns& fixed, const Columns& terms,
                    std::span<const EpisodeRows> episodes, const PostprocessOptions& options) {
  std::vector<Columns> parts;
  std::vector<Columns> results;
  for (const EpisodeRows& episode : episodes) {
    Columns& part = parts.emplace_back(rows_of(terms, episode));
    Columns given = rows_of(fixed, episode);
    given.merge(part);
    given.set("last_value", Column::of(std::array{episode.last_value}));
    const Columns& returned = results.emplace_back(
        function.run(given, derive_key(options.seed, Purpose::shuffle, parts.size())));
    for (const auto& [name, column] : returned) {
      if (given.find(name) != nullptr && part.find(name) == nullptr) {
        throw InputError(fmt::format(
            "{}: postprocess changed '{}', which it may only read; return it under another name",
            function.name(), name));
      }
      check_returned(function.name(), name, column, part.find(name), episode.end - episode.begin);
      part.set(name, column);
    }
    if (options.refuses_unread && !function.has_loss()) {
      check_read_by_built_in_loss(function.name(), returned, terms);
    }
  }
  Columns all = joined_episodes(function.name(), parts);
  const auto rewards = all.get<float>(kRewardTerm);
  if (!options.estimate || std::ranges::equal(rewards, terms.get<float>(kRewardTerm))) return all;

  const Columns estimates = options.estimate(rewards);
  for (std::size_t index = 0; index < parts.size(); ++index) {
    parts[index].merge(rows_of(estimates, episodes[index]));
    parts[index].merge(results[index]);
  }
  return concatenate(parts);
}

Columns staged_terms(const Columns& terms) {
  Columns named;
  for (const auto& [name, column] : terms) {
    const bool built_in = name == staged::kAdvantage || name == staged::kValueTarget;
    named.set(built_in ? name : std::string(staged::kUserPrefix) + name, column);
  }
  return named;
}

}  // namespace rollq
