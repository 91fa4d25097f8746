#include "lib/model/postprocessor.h"

#include <fmt/format.h>

#include <array>

#include "lib/core/error.h"
#include "lib/core/random.h"
#include "lib/model/finite.h"
#include "lib/model/staged.h"

namespace rollq {
namespace {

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

}  // namespace

Columns postprocess(Postprocessor& function, const Columns& fixed, const Columns& terms,
                    std::span<const EpisodeRows> episodes, std::uint64_t seed) {
  std::vector<Columns> parts;
  for (const EpisodeRows& episode : episodes) {
    Columns& part = parts.emplace_back(rows_of(terms, episode));
    Columns given = rows_of(fixed, episode);
    given.merge(part);
    given.set("last_value", Column::of(std::array{episode.last_value}));
    for (const auto& [name, column] :
         function.run(given, derive_key(seed, Purpose::shuffle, parts.size()))) {
      if (given.find(name) != nullptr && part.find(name) == nullptr) {
        throw InputError(fmt::format(
            "{}: postprocess changed '{}', which it may only read; return it under another name",
            function.name(), name));
      }
      check_returned(function.name(), name, column, part.find(name), episode.end - episode.begin);
      part.set(name, column);
    }
  }
  try {
    return concatenate(parts);
  } catch (const FormatError& error) {
    throw InputError(
        fmt::format("{}: postprocess must return the same names and shapes for every episode: {}",
                    function.name(), error.what()));
  }
}

Columns staged_terms(const Columns& terms) {
  Columns named;
  for (const auto& [name, column] : terms) {
    const bool built_in = name == staged::kAdvantage || name == staged::kValueTarget;
    named.set(built_in ? name : std::string(staged::kOwnPrefix) + name, column);
  }
  return named;
}

}  // namespace rollq
