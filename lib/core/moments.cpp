#include "lib/core/moments.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "lib/core/error.h"

namespace rollq {

Moments::Moments(std::int64_t count, std::vector<double> means, std::vector<double> squares)
    : count_(count), means_(std::move(means)), squares_(std::move(squares)) {
  const auto is_finite = [](double x) { return std::isfinite(x); };
  const auto is_sum_of_squares = [](double x) { return std::isfinite(x) && x >= 0; };
  if (count < 0 || means_.size() != squares_.size() || !std::ranges::all_of(means_, is_finite) ||
      !std::ranges::all_of(squares_, is_sum_of_squares)) {
    throw FormatError("a running mean or variance is negative or not finite");
  }
}

// The new rows' own moments are merged with the earlier ones (Chan, Golub and LeVeque 1979), which
// stays accurate where the mean is far larger than the spread.
void Moments::merge(std::size_t element, double added, double mean, double squares) {
  const auto before = static_cast<double>(count_);
  const double shift = mean - means_[element];
  const double share = added / (before + added);
  means_[element] += shift * share;
  squares_[element] += squares + shift * shift * before * share;
}

void Moments::add(std::span<const float> rows) {
  if (rows.empty()) return;
  const std::size_t row_count = rows.size() / width();
  const auto added = static_cast<double>(row_count);
  for (std::size_t element = 0; element < width(); ++element) {
    double sum = 0;
    for (std::size_t i = element; i < rows.size(); i += width()) sum += rows[i];
    const double mean = sum / added;
    double squares = 0;
    for (std::size_t i = element; i < rows.size(); i += width()) {
      squares += (rows[i] - mean) * (rows[i] - mean);
    }
    merge(element, added, mean, squares);
  }
  count_ += static_cast<std::int64_t>(row_count);
}

void Moments::add(const Moments& other) {
  if (other.count_ == 0) return;
  for (std::size_t element = 0; element < width(); ++element) {
    merge(element, static_cast<double>(other.count_), other.means_[element],
          other.squares_[element]);
  }
  count_ += other.count_;
}

double Moments::inverse_deviation(std::size_t element) const {
  return 1 / std::sqrt(variance(element) + 1e-8);
}

Columns Moments::save() const {
  Columns state;
  state.set("count", Column::of(std::array{count_}));
  state.set("means", Column::of(means_));
  state.set("squares", Column::of(squares_));
  return state;
}

void Moments::load(const Columns& state) {
  const std::int64_t count = state.get<std::int64_t>("count", {1}).front();
  const auto means = state.get<double>("means", {std::ssize(means_)});
  const auto squares = state.get<double>("squares", {std::ssize(means_)});
  *this = {count, {means.begin(), means.end()}, {squares.begin(), squares.end()}};
}

}  // namespace rollq
