#include "lib/core/cores.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "lib/core/cgroup.h"

namespace rollq {
namespace {

/// A lock on byte (layer × CPU_SETSIZE + core) of it is one process's claim to that core, and the
/// kernel drops the lock when the file is closed. Containers share this file with their host and
/// each other, unless they have a user namespace of their own.
constexpr const char* kClaimsFile = "/proc/self/ns/user";
constexpr ino_t kHostsUserNamespace = 0xEFFFFFFD;

/// The file opens only for reading, so a claim is a shared lock that no other process has.
bool claim_core(int file, int layer, int core) {
  const auto lock = [&](int command, short type) {
    struct flock range = {.l_type = type,
                          .l_whence = SEEK_SET,
                          .l_start = off_t{layer} * CPU_SETSIZE + core,
                          .l_len = 1};
    return fcntl(file, command, &range) == 0 ? range.l_type : F_UNLCK;
  };
  lock(F_OFD_SETLK, F_RDLCK);
  // Where locks cannot be had at all, any core will do.
  if (lock(F_OFD_GETLK, F_WRLCK) == F_UNLCK) return true;
  lock(F_OFD_SETLK, F_UNLCK);
  return false;
}

bool sees_all_claims(int file) {
  struct stat status{};
  return fstat(file, &status) == 0 && status.st_ino == kHostsUserNamespace;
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

int usable_core_count() {
  const auto cores = static_cast<double>(usable_cores().size());
  return static_cast<int>(std::min(cores, std::ceil(cgroup_limits().cpus.value_or(cores))));
}

CoreClaim::CoreClaim(int count) {
  std::vector<int> usable = usable_cores();
  if (count >= std::ssize(usable)) {
    cores_ = std::move(usable);
    return;
  }
  claims_ = Descriptor(open(kClaimsFile, O_RDONLY | O_CLOEXEC));
  // Containers that cannot see each other's claims would all take the first core.
  if (!sees_all_claims(claims_.get())) std::ranges::shuffle(usable, std::random_device());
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
