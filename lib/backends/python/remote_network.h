// One network of an object in a Python child, as a checkpoint sees it.
#pragma once

#include "lib/backends/python/child.h"
#include "lib/model/trainer.h"

namespace rollq::python {

class RemoteNetwork final : public Checkpointable {
 public:
  /// `part` is its place among the object's `parts`.
  RemoteNetwork(RemoteObject& object, int part) : object_(object), part_(part) {}

  Columns weights() const override;
  Columns save() const override { return call("save").arrays; }
  void load(const Columns& state) override { call("load", state); }

 private:
  Message call(const char* method, const Columns& arrays = {}) const {
    return object_.call(method, {Json{{"part", part_}}, arrays});
  }

  RemoteObject& object_;
  int part_;
  /// An update asks for the weights more than once. These hold until the object's next call.
  mutable Columns weights_;
  mutable std::uint64_t read_at_ = 0;
};

}  // namespace rollq::python
