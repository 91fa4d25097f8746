#include "lib/core/nearest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

#include "lib/core/text.h"

namespace rollq {
namespace {

bool is_same_letter(char a, char b) {
  return std::tolower(static_cast<unsigned char>(a)) == std::tolower(static_cast<unsigned char>(b));
}

bool is_near(std::string_view word, std::string_view choice) {
  constexpr std::size_t kMaxEdits = 3;
  constexpr std::size_t kShortestAbbreviation = 4;
  if (word.size() >= kShortestAbbreviation &&
      std::ranges::equal(word, choice.substr(0, word.size()), is_same_letter)) {
    return true;
  }
  const std::size_t longer = std::max(word.size(), choice.size());
  // One letter in three may be wrong, or one in two of a name that is so short.
  return edit_distance(word, choice) <= std::min(longer == 2 ? 1 : longer / 3, kMaxEdits);
}

}  // namespace

std::size_t edit_distance(std::string_view a, std::string_view b) {
  // Each row has the distances from a start of `a` to every start of `b`.
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  std::vector<std::size_t> above = row;
  std::vector<std::size_t> two_above = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = above[j - 1] + (is_same_letter(a[i - 1], b[j - 1]) ? 0 : 1);
      row[j] = std::min({replaced, above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && is_same_letter(a[i - 1], b[j - 2]) &&
          is_same_letter(a[i - 2], b[j - 1])) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

std::string nearest(std::string_view word, std::span<const std::string> choices) {
  constexpr std::size_t kLettersCompared = 300;
  word = word.substr(0, kLettersCompared);
  std::vector<std::string> near;
  std::ranges::copy_if(choices, std::back_inserter(near),
                       [&](const std::string& choice) { return is_near(word, choice); });
  if (near.empty()) return {};
  return std::ranges::min(near, {},
                          [&](const std::string& choice) { return edit_distance(word, choice); });
}

std::string suggest(std::string_view word, std::span<const std::string> choices) {
  if (choices.empty()) return "there is none to choose from";
  const std::string near = nearest(word, choices);
  return fmt::format("{} choices are: {}",
                     near.empty() ? "the" : fmt::format("did you mean '{}'? The", near),
                     fmt::join(choices, ", "));
}

std::string nearest_and(std::string_view word, std::span<const std::string> choices) {
  const std::string near = nearest(word, choices);
  return near.empty() ? "" : fmt::format("the nearest is '{}', and ", printable(near));
}

}  // namespace rollq
