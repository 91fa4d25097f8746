#include "lib/core/cgroup.h"

#include <fmt/format.h>

#include "lib/core/awake_clock.h"
#include "lib/core/columns.h"
#include "lib/core/files.h"
#include "lib/core/memory.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

class FakeCgroups {
 public:
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((folder_.path() / name).parent_path());
    write_file(folder_.path() / name, bytes_of(text));
  }

  std::string mount(std::string_view root, std::string_view name, std::string_view kind) const {
    return fmt::format("30 20 0:26 {} {} rw,nosuid shared:4 - {}\n", root,
                       (folder_.path() / name).string(), kind);
  }

  CgroupLimits limits() const { return cgroup_limits(folder_.path()); }

 private:
  TemporaryFolder folder_;
};

TEST_CASE("the tightest limits of a cgroup and those above it count") {
  const FakeCgroups system;
  system.write("cgroup", "0::/slurm/job_7/step_0\n");
  system.write("mountinfo", system.mount("/", "proc", "proc proc rw") +
                                system.mount("/", "all", "cgroup2 cgroup2 rw,nsdelegate"));
  system.write("all/slurm/job_7/step_0/cpu.max", "max 100000\n");
  system.write("all/slurm/job_7/step_0/memory.max", "max\n");
  CHECK(!system.limits().cpus);
  CHECK(!system.limits().memory);

  system.write("all/slurm/cpu.max", "400000 100000\n");
  system.write("all/slurm/job_7/cpu.max", "150000 100000\n");
  system.write("all/slurm/memory.max", "1000000\n");
  system.write("all/slurm/job_7/memory.max", "5000000\n");
  system.write("all/slurm/job_8/memory.max", "10\n");
  CHECK(system.limits().cpus == 1.5);
  CHECK(system.limits().memory == 1'000'000);
}

TEST_CASE("a container under cgroups of version 1 has its own group at the mount") {
  const FakeCgroups system;
  system.write("cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/ab\n3:memory:/docker/ab\n0::/\n");
  system.write("mountinfo", system.mount("/other", "set", "cgroup cgroup rw,cpuset") +
                                system.mount("/docker/ab", "cpu", "cgroup cgroup rw,cpu,cpuacct") +
                                system.mount("/docker/ab", "memory", "cgroup cgroup rw,memory"));
  system.write("cpu/cpu.cfs_quota_us", "-1\n");
  system.write("cpu/cpu.cfs_period_us", "100000\n");
  system.write("memory/memory.limit_in_bytes", "9223372036854771712\n");
  CHECK(!system.limits().cpus);
  CHECK(!system.limits().memory);

  system.write("cpu/cpu.cfs_quota_us", "50000\n");
  system.write("memory/memory.limit_in_bytes", "536870912\n");
  CHECK(system.limits().cpus == 0.5);
  CHECK(system.limits().memory == 536'870'912);
}

TEST_CASE("running out of memory names what was too large") {
  CHECK_THROWS_WITH(Column(DType::f32, {1'000'000, 1'000'000}),
                    says("too little for an array f32[1000000, 1000000] of 4000.0 GB"));
  CHECK_THAT(explain(std::bad_alloc(), "the batch"), says("too little for the batch"));
  CHECK(explain(Error("no such file"), "the batch") == "no such file");
}

TEST_CASE("an awake clock counts a freeze as one period") {
  using std::chrono::milliseconds;
  const Time start;
  AwakeClock clock(milliseconds(100));
  clock.restart(start);
  CHECK(clock.elapsed(start + milliseconds(300)) == milliseconds(300));
  CHECK(clock.elapsed(start + milliseconds(60'000)) == milliseconds(400));
  CHECK(clock.elapsed(start + milliseconds(60'050)) == milliseconds(450));
}

}  // namespace
}  // namespace rollq
