// Shares of GPUs, and several at once.
#include "lib/broker/gpu_split.h"
#include "lib/broker/placement.h"
#include "lib/broker/resources.h"
#include "lib/core/error.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

/// The --devices of the learner, then of each worker.
std::string split_of(const std::string& devices, const GpuWishes& wishes) {
  const GpuSplit split = split_gpus(gpu_shares_of({.devices = devices}), wishes);
  std::string flags = devices_flag(split.learner);
  for (const std::vector<GpuShare>& worker : split.workers) flags += " " + devices_flag(worker);
  return flags;
}

}  // namespace

TEST_CASE("a job of several GPUs takes whole neighbours, and gives them back") {
  Resources free{0, {1000, 500, 1000, 1000}};
  CHECK_FALSE(free.has_room({0, 3000}));
  const auto two = free.reserve({0, 2000});
  REQUIRE(two);
  CHECK(two->gpu == 2);
  CHECK(free.milligpus == std::vector{1000, 500, 0, 0});
  CHECK(free.reserve({0, 500})->gpu == 1);
  free.release(*two);
  CHECK(free.milligpus == std::vector{1000, 0, 1000, 1000});
}

TEST_CASE("a host with a share of a GPU has room for what fits in that") {
  wire::PresenceT host;
  host.free_milligpus = {0, 0, 0};
  CHECK(slots_for({0, 300}, host) == 9);
  CHECK(slots_for({0, 2000}, host) == 1);
  host.milligpus = {800, 100, 1000};
  CHECK(slots_for({0, 300}, host) == 5);
  CHECK(slots_for({0, 2000}, host) == 0);
  for (const std::string bad :
       {"0:", "0:0", "0:1.5", "0:-1", "0:nan", "0:0.5x", ":0.5", "0:0.5,0:0.5"}) {
    CHECK_THROWS_WITH(gpu_shares_of({.devices = bad}), says("such as 0:0.5"));
  }
}

TEST_CASE("a local run counts the learner's GPUs and the rollouts' together") {
  CHECK(split_of("0", {200, 100}) == "0:0.2 0:0.8");
  CHECK(split_of("0", {200, 100, 1, 3}) == "0:0.2 0:0.3 0:0.3 0:0.2");
  CHECK(split_of("0", {500, 500, 1, 3}) == "0:0.5 0:0.5");
  CHECK(split_of("4,5,6,7", {2000, 250}) == "4,5 6 7");
  CHECK(split_of("4,5:0.5", {0, 500, 1, 1}) == "none 4,5:0.5");
  CHECK(split_of("0,1,2,3", {1000, 500, 100}) == "0,1 2 3");
  CHECK_THROWS_AS(split_of("0", {1000, 100}), UnavailableError);
  CHECK_THROWS_WITH(split_of("0:0.5", {300, 300}), says("0.3 GPU") && says("lower train.gpus"));
}

TEST_CASE("default shares of a learner, rollouts and trials fit on one GPU, and spread over more") {
  CHECK(split_of("0", {10, 10}) == "0:0.01 0:0.99");
  CHECK(split_of("0", {10, 10, 16}) == "0:0.16 0:0.84");
  CHECK(split_of("0,1", {10, 10, 4}) == "0:0.02,1:0.02 0:0.98 1:0.98");
  wire::PresenceT host;
  host.millicpus = 16'000;
  host.free_milligpus = {1000};
  CHECK(slots_for({1000, 10}, host) == 16);
}

TEST_CASE("a job that has crashed on a GPU is given half of it, and then all") {
  const auto share_after = [](int crashes, int share) {
    return demand_after(crashes, {1000, share}, {160, 80}).milligpus();
  };
  CHECK(share_after(0, 10) == 10);
  CHECK(share_after(1, 10) == 80);
  CHECK(share_after(2, 10) == 160);
  CHECK(share_after(1, 100) == 100);
  CHECK(share_after(2, 0) == 0);
}

}  // namespace rollq
