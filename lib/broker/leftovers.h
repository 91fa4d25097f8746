// What the broker holds under ids that have no job: the blobs of a submitter that died before it
// stored its job, and whatever was written after a job's removal. Calls throw UnavailableError.
#pragma once

#include <map>

#include "lib/broker/broker.h"

namespace rollq {

/// The least `quiet` to ask for: a live upload stores a part, or starts again, in half of it.
inline Duration shortest_quiet(const Timing& timing) { return 2 * timing.request(); }

/// Tells an upload that goes on from one that has stopped, on this process's own clock.
class Leftovers {
 public:
  explicit Leftovers(Broker& broker) : broker_(broker) {}

  /// Removes those that earlier calls have seen unchanged for `quiet`, and returns their ids.
  /// Throws InputError if the credentials do not allow it.
  std::vector<std::string> sweep(Duration quiet);

  /// How many the last call left.
  std::size_t count() const { return seen_.size(); }

 private:
  struct Seen {
    std::int64_t messages = 0;
    Time since;
  };

  Broker& broker_;
  std::map<std::string, Seen> seen_;
  std::uint64_t dial_ = 0;
};

/// A sweep leaves a mark before it looks for the job a last time, and a submitter looks for that
/// mark after it has stored its job. So at least one of them sees the other.
Reply ask_if_swept(Broker& broker, const std::string& id);

/// Makes way for a swept job's blobs, and throws UnavailableError so that they are sent again.
[[noreturn]] void start_upload_over(Broker& broker, const std::string& id);

}  // namespace rollq
