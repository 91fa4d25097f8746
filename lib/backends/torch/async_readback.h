// Work that is given to a device, and whose results all come back with one wait.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <mutex>
#include <span>
#include <vector>

namespace rollq::nn {

/// Call begin before giving the device work, ask for results, and wait. It can then be used again.
/// All is on the calling thread's current stream. Counts towards device_use.
class AsyncReadback {
 public:
  /// Its time counts once for each of `devices`, which keep in step with `device`.
  explicit AsyncReadback(at::Device device, int devices = 1);

  /// Does nothing if it has begun.
  void begin();

  /// Starts to copy a tensor to the host, to be read after wait.
  at::Tensor bring_back(const at::Tensor& tensor) const;

  /// Has wait copy `numbers` to `out`, which is of their size. Several threads may call this and
  /// the next at once.
  void deliver(const at::Tensor& numbers, std::span<float> out);

  /// Has wait copy numbers that have a row for each of `rows`, where `out` starts at the row
  /// `first`. Rows that it has no place for are left out.
  void scatter(const at::Tensor& numbers, std::vector<std::int64_t> rows, std::span<float> out,
               std::int64_t first = 0);

  /// Forgets what a call that failed has asked to be copied.
  void drop_deliveries() { deliveries_.clear(); }

  /// Later work is not waited for.
  void end();

  void wait();

 private:
  struct Delivery {
    at::Tensor numbers;
    std::vector<std::int64_t> rows;
    std::span<float> out;
    std::int64_t first = 0;

    void make() const;
  };

  at::Device device_;
  int devices_;
  c10::Event began_;
  c10::Event ended_;
  bool has_begun_ = false;
  bool has_ended_ = false;
  std::mutex mutex_;
  std::vector<Delivery> deliveries_;
};

}  // namespace rollq::nn
