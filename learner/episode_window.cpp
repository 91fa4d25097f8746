#include "learner/episode_window.h"

#include <array>

#include "lib/core/error.h"
#include "lib/core/statistics.h"

namespace rollq {
namespace {

template <class T>
void keep_last(std::vector<T>& kept, const std::vector<T>& more) {
  kept.insert(kept.end(), more.begin(), more.end());
  if (kept.size() > EpisodeWindow::kSize)
    kept.erase(kept.begin(), kept.end() - EpisodeWindow::kSize);
}

}  // namespace

EpisodeWindow::EpisodeWindow(ByteView saved) {
  const Columns columns = decode_columns(saved);
  const auto returns = columns.get<double>("returns");
  const auto lengths = columns.get<std::int32_t>("lengths", {std::ssize(returns)});
  add({{returns.begin(), returns.end()}, {lengths.begin(), lengths.end()}});
  total_ = columns.get<std::int64_t>("total", {1}).front();
  if (columns.find("truncated") == nullptr) return;
  const auto truncated = columns.get<std::int64_t>("truncated", {2});
  moved_ = truncated[0];
  interrupted_ = truncated[1];
}

void EpisodeWindow::add(const Episodes& episodes) {
  keep_last(returns_, episodes.returns);
  keep_last(lengths_, episodes.lengths);
  total_ += std::ssize(episodes.returns);
  moved_ += episodes.moved;
  interrupted_ += episodes.interrupted;
}

std::optional<double> EpisodeWindow::return_mean() const {
  return returns_.empty() ? std::nullopt : std::optional(mean_of(returns_));
}

std::optional<double> EpisodeWindow::length_mean() const {
  return lengths_.empty() ? std::nullopt : std::optional(mean_of(lengths_));
}

Bytes EpisodeWindow::save() const {
  Columns columns;
  columns.set("returns", Column::of(returns_));
  columns.set("lengths", Column::of(lengths_));
  columns.add<std::int64_t>("total", {1}).front() = total_;
  columns.set("truncated", Column::of(std::array{moved_, interrupted_}));
  return encode_columns(columns);
}

}  // namespace rollq
