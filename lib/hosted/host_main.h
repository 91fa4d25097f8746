// A program that hosts environments starts itself again for two jobs, so it needs no other file.
#pragma once

#include <optional>

namespace rollq {

/// Call it first in main. If this process was started for one of those jobs, does that and returns
/// the exit status.
std::optional<int> host_main(int argc, char** argv);

/// PROGRAM --host-guard FOLDER foreground|background SECONDS_TO_CLOSE HOST ARGUMENTS...
/// PROGRAM --host-guard FOLDER forked SECONDS_TO_CLOSE HOSTS_PROCESS_ID
constexpr const char* kGuardFlag = "--host-guard";
/// PROGRAM --host-plugin
constexpr const char* kPluginFlag = "--host-plugin";

/// The socket on which a host is asked, and the one by which a guard knows that the worker lives.
constexpr int kHostDescriptor = 3;
constexpr int kLifelineDescriptor = 4;
/// The guard of a forked host reads its output from the first, and tells it its index on the
/// second.
constexpr int kOutputDescriptor = 5;
constexpr int kIndexDescriptor = 6;

/// What a worker may write to the lifeline. Closing it gives the host its time to close.
constexpr char kHostIsBroken = 'b';
constexpr char kHostHasHung = 'h';

/// The status of a host whose program could not be run.
constexpr int kHostNotRun = 127;

constexpr const char* kGuardName = "rollq-guard";

/// Runs a host. Once that or the lifeline ends, ends all that the host started, in whatever
/// session, removes the folder, and writes to the lifeline how the host ended, as an int, and the
/// last of its output.
int guard_host(const char* folder, bool foreground, double seconds_to_close, char** command);

/// The same for a host that is this process's child already.
int guard_forked_host(const char* folder, double seconds_to_close, int host);

/// For a process that has adopted the guards of its workers, which have ended. Returns once their
/// environments have closed. It reaps any child that ends meanwhile.
void await_adopted_guards();

/// Speaks the host protocol for a library of include/rollq_env.h.
int host_plugin();

}  // namespace rollq
