#include "lib/backends/python/remote_network.h"

namespace rollq::python {

Columns RemoteNetwork::weights() const {
  if (read_at_ != object_.calls()) weights_ = call("weights").arrays;
  read_at_ = object_.calls();
  Columns copy;
  for (const auto& [name, column] : weights_) copy.set(name, column.clone());
  return copy;
}

}  // namespace rollq::python
