#include "lib/core/nearest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

namespace rollq {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto folded = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (folded(letter) == folded(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string nearest(std::string_view word, std::span<const std::string> choices) {
  constexpr std::size_t kLettersCompared = 100;
  if (choices.empty()) return {};
  return std::ranges::min(choices, {}, [&](const std::string& choice) {
    return edit_distance(word.substr(0, kLettersCompared), choice);
  });
}

std::string suggest(std::string_view word, std::span<const std::string> choices) {
  return fmt::format("did you mean '{}'? The choices are: {}", nearest(word, choices),
                     fmt::join(choices, ", "));
}

}  // namespace rollq
