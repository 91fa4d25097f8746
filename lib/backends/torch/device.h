// Where tensors live, and how calls enter LibTorch.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Stream.h>

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "lib/backends/torch/capture_lock.h"
#include "lib/core/error.h"
#include "lib/model/backend_choice.h"
#include "lib/model/model_spec.h"

namespace rollq::nn {

/// Throws Error if that GPU of the choice cannot be used. Sets whether the process's GPUs use TF32.
/// The first replica's becomes this thread's current one.
at::Device open_device(const BackendChoice& choice, int replica = 0);

/// The queue of a GPU's work that this thread adds to, and another, which runs beside it. Urgent
/// streams are a pool apart, and serve only graphs.
c10::Stream current_stream(at::Device gpu);
c10::Stream side_stream(at::Device gpu, bool urgent = false);

/// While it lives, cuDNN times its algorithms for each new shape. It keeps its first choice for a
/// shape, timed or not, so this belongs around the first use of any that will be used often.
struct TimedConvolutions {
  TimedConvolutions();
  TimedConvolutions(const TimedConvolutions&) = delete;
  TimedConvolutions& operator=(const TimedConvolutions&) = delete;
  ~TimedConvolutions();
};

/// Keeps each kernel that this thread calls on this thread, so that no sum depends on a number of
/// cores. Runs TorchScript as written, so that none depends on how often it has run.
void use_serial_kernels();

/// LibTorch repeats some warnings at each pass, such as cuDNN's on a user's recurrent layer.
void say_warnings_once();

/// Every call from outside the module goes through this, which gives it rollq's errors.
template <class Work>
auto guarded(const Work& work) {
  try {
    use_serial_kernels();
    say_warnings_once();
    const ModuleCall call;
    return work();
  } catch (const c10::Error& error) {
    throw Error(std::string("LibTorch failed: ") + error.what_without_backtrace());
  }
}

/// Without LibTorch's own stack.
std::string message_of(const std::exception& error);

/// Runs a user's code. Any failure is an InputError that names the file, then says `context()`.
template <class Work, class Context = std::string (*)()>
auto in_script(
    const Script& script, const Work& work, const Context& context = [] { return std::string(); }) {
  try {
    return work();
  } catch (const std::exception& error) {
    throw InputError(script.name + ": " + context() + message_of(error));
  }
}

at::ScalarType scalar_type_of(DType dtype);

/// The column's own elements, for as long as it lives.
at::Tensor view_of(const Column& column);

/// Host memory that `send` can copy to `device` without waiting for it.
at::Tensor host_buffer(at::IntArrayRef shape, at::ScalarType type, at::Device device);

/// Leave `buffer` unchanged afterwards.
at::Tensor send(const at::Tensor& buffer, at::Device device);

/// A copy of `values` on `device`, without waiting for it.
template <class T>
at::Tensor send_copy(std::span<const T> values, at::Device device) {
  const at::Tensor buffer =
      host_buffer({std::ssize(values)}, scalar_type_of(dtype_of<T>()), device);
  std::ranges::copy(values, buffer.data_ptr<T>());
  return send(buffer, device);
}

/// Replaces the elements of `target`, without waiting for its device.
template <class T>
void overwrite(const at::Tensor& target, const std::vector<T>& values) {
  const at::Tensor buffer = host_buffer(target.sizes(), target.scalar_type(), target.device());
  std::ranges::copy(values, buffer.data_ptr<T>());
  target.copy_(buffer, /*non_blocking=*/true);
}

/// Sends all the columns in one copy.
std::map<std::string, at::Tensor> send_together(const Columns& columns, at::Device device);

/// `tensor` itself if it is of that type, which spares a call of an operator.
inline at::Tensor as_type(const at::Tensor& tensor, at::ScalarType type) {
  return tensor.scalar_type() == type ? tensor : tensor.to(type);
}

/// Copies the elements of `tensor` to `out`, which is of its size. Waits for the device.
void fetch(const at::Tensor& tensor, std::span<float> out);

}  // namespace rollq::nn
