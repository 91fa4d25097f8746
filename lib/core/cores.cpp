#include "lib/core/cores.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <iterator>

namespace rollq {
namespace {

/// Holds no data: a lock on byte (layer × CPU_SETSIZE + core) is one process's claim to that core,
/// and the kernel drops it when the file is closed.
constexpr const char* kClaimsFile = "/dev/shm/rollq-cores";

int open_claims() {
  const int made = open(kClaimsFile, O_RDWR | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
  if (made < 0) return open(kClaimsFile, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
  // Whatever the umask, since other users' workers share the cores too.
  fchmod(made, 0666);
  return made;
}

bool claim_core(int file, int layer, int core) {
  struct flock range = {.l_type = F_WRLCK,
                        .l_whence = SEEK_SET,
                        .l_start = off_t{layer} * CPU_SETSIZE + core,
                        .l_len = 1};
  // Where locks cannot be had at all, any core will do.
  return fcntl(file, F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
}

}  // namespace

std::vector<int> usable_cores() {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

CoreClaim::CoreClaim(int count) {
  std::vector<int> usable = usable_cores();
  if (count >= std::ssize(usable)) {
    cores_ = std::move(usable);
    return;
  }
  claims_ = Descriptor(open_claims());
  for (int layer = 0; std::ssize(cores_) < count; ++layer) {
    for (const int core : usable) {
      if (std::ssize(cores_) == count || std::ranges::count(cores_, core) > 0) continue;
      if (claim_core(claims_.get(), layer, core)) cores_.push_back(core);
    }
  }
}

void CoreClaim::confine_this_thread() const {
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (const int core : cores_) CPU_SET(core, &chosen);
  sched_setaffinity(0, sizeof chosen, &chosen);
}

void confine_to_cores(int count) {
  static const CoreClaim kClaim(count);
  kClaim.confine_this_thread();
}

}  // namespace rollq
