// One running host, under the guard that keeps it from outliving this process.
#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string_view>

#include "lib/core/error.h"
#include "lib/core/file_streams.h"
#include "lib/core/files.h"
#include "lib/hosted/host_launch.h"
#include "lib/hosted/host_socket.h"
#include "schema/host_reply_generated.h"
#include "schema/host_request_generated.h"

namespace rollq {

/// The host died or was killed for hanging, and another may do better. Says what it last printed.
class HostLost : public Error {
 public:
  HostLost(const std::string& what, bool hung) : Error(what), hung_(hung) {}
  bool hung() const { return hung_; }

 private:
  bool hung_;
};

/// A time limit and the key that sets it.
struct HostLimit {
  /// 0 for none.
  double seconds = 0;
  const char* key = "";
  /// Extra time, in which the host may end the hang by itself.
  double slack = 0;
  bool is_long = false;
};

class HostProcess {
 public:
  /// Both may wait for the plan's template. The constructor also throws HostLost if that has gone.
  static std::unique_ptr<HostProcess> start(HostPlan plan, const Pulse& pulse);
  HostProcess(const HostPlan& plan, const Pulse& pulse);
  HostProcess(const HostProcess&) = delete;
  HostProcess& operator=(const HostProcess&) = delete;
  /// Returns once the host and all that it started are gone.
  ~HostProcess();

  /// The host begins to close its environments. It cannot be asked again.
  void hang_up();

  /// An empty folder that goes when the host does.
  std::string scratch_folder(int instance) const;

  /// The reply holds until the next call. Throws HostLost, or Error with what the host reported.
  const wire::HostReply& ask(wire::HostRequestT request, const HostLimit& limit,
                             const Pulse& pulse);

  /// Sends that order with copies of the descriptors, and waits for the answer.
  void pass(const std::string& order, std::array<int, 2> descriptors, const HostLimit& limit,
            const Pulse& pulse, wire::HostCall call = wire::HostCall::describe);

  /// For a host that shares memory: sends one byte, and returns the one that it answers with.
  /// `call` is what HostLost names.
  char ring(char order, const char* call, const HostLimit& limit, const Pulse& pulse);

  /// What the host has used since the last call, or since its start. Its children's is left out.
  double take_cpu_seconds();

  /// `text` with the paths of the user's files as the user wrote them.
  std::string with_own_paths(std::string text) const;

 private:
  /// -1 if its guard has not started it.
  pid_t host();

  /// Calls `send`, and waits for the reply.
  const wire::HostReply& exchange(wire::HostCall call, const HostLimit& limit, const Pulse& pulse,
                                  const std::function<void(const OnWait&)>& send);
  const wire::HostReply& receive(wire::HostCall call, const OnWait& on_wait);

  /// Throws HostLost.
  [[noreturn]] void lose(std::string_view call, const HostLimit* passed);

  /// The template that it was forked from, or null. It is awaited before the folder is made, which
  /// no guard would remove if this process died meanwhile.
  std::shared_ptr<HostProcess> parent_;
  TemporaryFolder folder_;
  std::string start_;
  std::string advice_if_not_run_;
  Descriptor socket_;
  Descriptor lifeline_;
  /// It is -1 if the guard is the template's child.
  pid_t guard_ = -1;
  std::optional<pid_t> host_;
  double cpu_taken_ = 0;
  Bytes reply_;
};

}  // namespace rollq
