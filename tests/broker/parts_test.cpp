// The parts of lib/broker that need no server.
#include <cmath>
#include <set>

#include "lib/broker/chunks.h"
#include "lib/broker/jetstream.h"
#include "lib/broker/job_events.h"
#include "lib/broker/placement.h"
#include "lib/broker/resources.h"
#include "lib/core/error.h"
#include "lib/core/random.h"
#include "lib/core/wire.h"
#include "schema/chunk_generated.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

Bytes random_bytes(std::size_t size, RandomStream& random) {
  Bytes bytes(size);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random.bits());
  return bytes;
}

Bytes chunk_of(std::string transfer, std::int64_t size, std::int64_t offset, std::size_t length) {
  wire::ChunkT chunk;
  chunk.transfer = std::move(transfer);
  chunk.size = size;
  chunk.offset = offset;
  chunk.data.resize(length);
  return encode(std::move(chunk));
}

wire::PresenceT worker_named(std::string name) {
  wire::PresenceT worker;
  worker.name = std::move(name);
  worker.protocol = kProtocol;
  worker.classes = {"cpu"};
  worker.capabilities = {"rollout"};
  worker.millicpus = worker.free_millicpus = 2 * kWhole;
  return worker;
}

}  // namespace

TEST_CASE("chunks of several results join in any order, with repeats") {
  RandomStream random(1);
  for (int round = 0; round < 100; ++round) {
    std::set<Bytes> sent;
    std::vector<Bytes> chunks;
    for (const std::size_t size : {1, 64, 65, 640, 999}) {
      const Bytes& whole = *sent.insert(random_bytes(size, random)).first;
      for (std::size_t offset = 0, length = 0; offset < size; offset += length) {
        length = std::min<std::size_t>(1 + random.below(100), size - offset);
        chunks.insert(chunks.end(), 1 + random.below(2),
                      encode_chunk(std::to_string(size), whole, offset, length));
      }
    }
    random.shuffle(std::span(chunks));
    ChunkJoiner joiner;
    std::set<Bytes> joined;
    for (const Bytes& chunk : chunks) {
      if (const auto whole = joiner.add(chunk, {})) joined.insert(*whole);
    }
    REQUIRE(joined == sent);
    joiner.forget_before(Time::max());
    REQUIRE(joiner.held_bytes() == 0);
  }
}

TEST_CASE("damaged chunks are refused") {
  ChunkJoiner joiner;
  constexpr auto kHuge = std::numeric_limits<std::int64_t>::max();
  for (const Bytes& chunk :
       {chunk_of("a", 0, 0, 1), chunk_of("a", -5, 0, 1), chunk_of("a", 9, -1, 1),
        chunk_of("a", 9, 5, 5), chunk_of("a", 9, kHuge, 5), chunk_of("a", 9, 0, 0),
        chunk_of("a.*", 9, 0, 1)}) {
    CHECK_THROWS_WITH(joiner.add(chunk, {}), says("damaged chunk"));
  }
  REQUIRE_FALSE(joiner.add(chunk_of("a", 10, 0, 6), {}));
  CHECK_THROWS_WITH(joiner.add(chunk_of("a", 11, 6, 5), {}), says("differ in their size"));
  CHECK_THROWS_WITH(joiner.add(chunk_of("a", 10, 5, 4), {}), says("overlap"));
  CHECK(joiner.held_bytes() == 0);
}

TEST_CASE("a joiner holds only what came, within its limits, and not for ever") {
  ChunkJoiner joiner;
  const Time early{std::chrono::seconds(1)};
  const Time late{std::chrono::seconds(2)};
  CHECK_THROWS_WITH(joiner.add(chunk_of("a", 1LL << 31, 0, 1), early), says("limit of 2 GiB"));
  for (std::size_t i = 0; i < ChunkJoiner::kMaxTransfers; ++i) {
    joiner.add(chunk_of(std::to_string(i), 1 << 30, 0, 1), early);
  }
  CHECK(joiner.held_bytes() == ChunkJoiner::kMaxTransfers);
  CHECK_THROWS_WITH(joiner.add(chunk_of("more", 2, 0, 1), late), says("4096 unfinished"));
  CHECK(joiner.add(chunk_of("whole", 2, 0, 2), late));
  joiner.add(chunk_of("7", 1 << 30, 1, 1), late);
  joiner.forget_before(late);
  CHECK(joiner.held_bytes() == 2);
}

TEST_CASE("a placement says why work cannot start, and what to do") {
  wire::RequirementsT needs;
  needs.resource_class = "cpu";
  needs.demand = demand_of(1, 0);
  needs.capabilities = {"rollout"};
  std::vector fleet{worker_named("box")};
  wire::PresenceT& box = fleet.front();
  const auto problem = [&] { return place(needs, wire::Role::worker, fleet).problem; };
  REQUIRE(problem().empty());
  REQUIRE(can_run(needs, box));

  std::string expected;
  SECTION("class") {
    needs.resource_class = "gpu";
    expected =
        "no worker of class gpu is connected (cpu: 1 worker); start one with: worker --class gpu";
  }
  SECTION("size") {
    needs.demand = demand_of(1, 0.5);
    expected = "box has 2 CPUs and 0 GPUs, so a request for 1 CPU and 0.5 GPU is too large";
  }
  SECTION("capability") {
    needs.capabilities.emplace_back("torch");
    expected = "box lacks the capability torch (it has rollout): install LibTorch";
  }
  SECTION("version") {
    box.protocol = kProtocol + 1;
    box.version = "9.9";
    box.classes.clear();
    expected = "box runs an incompatible version, rollq 9.9";
  }
  SECTION("draining, in a large fleet") {
    box.draining = true;
    fleet.resize(8, wire::PresenceT(box));
    expected = "box is draining; and 3 more";
  }
  CHECK_THAT(problem(), says(expected));
  CHECK_FALSE(can_run(needs, fleet.front()));
  CHECK_THAT(place(needs, wire::Role::learner, fleet).problem, says("no learner is connected"));
  CHECK_THAT(place(needs, wire::Role::worker, {}).problem, says("there are no workers"));
}

TEST_CASE("a placement names the jobs that a worker is busy with") {
  wire::RequirementsT needs;
  needs.resource_class = "cpu";
  needs.demand = demand_of(2, 0);
  std::vector fleet{worker_named("box")};
  fleet.front().free_millicpus = kWhole;
  wire::ActivityT activity;
  activity.job = "j1";
  activity.job_name = "pong";
  fleet.front().activities.push_back(boxed(activity));
  const Placement placement = place(needs, wire::Role::worker, fleet);
  CHECK(placement.able.size() == 1);
  CHECK_THAT(placement.problem, says("fits on 1 worker, busy with j1 (pong)"));
}

TEST_CASE("amounts are exact thousandths, rounded down but never to nothing") {
  for (int milli = 0; milli <= 4000; ++milli) {
    REQUIRE(demand_of(milli / 1000.0, 0).millicpus() == milli);
  }
  CHECK(demand_of(2.0 / 3, 0).millicpus() == 666);
  CHECK(demand_of(0, 1e-9).milligpus() == 1);
  wire::PresenceT worker = worker_named("box");
  worker.free_milligpus = {0, 0};
  CHECK(slots_for(demand_of(0.1, 0.15), worker) == 12);
  CHECK(slots_for(demand_of(0.5, 0.15), worker) == 4);
}

TEST_CASE("a share goes to the fullest GPU that it fits on, and never across two") {
  Resources free{8 * kWhole, {1000, 300, 400}};
  const auto first = free.reserve(demand_of(1, 0.35));
  CHECK(first.value().gpu == 2);
  CHECK(free.reserve(demand_of(1, 0.5)).value().gpu == 0);
  CHECK_FALSE(free.reserve(demand_of(1, 0.6)));
  CHECK_FALSE(free.reserve({-1000, 0}));
  free.release(*first);
  CHECK(free.millicpus == 7 * kWhole);
  CHECK(free.milligpus == std::vector{500, 300, 400});
}

TEST_CASE("receipts of old and new servers name their queue and its length") {
  for (const char* reply :
       {"$JS.ACK.tasks.q.1.20.30.1700.7", "$JS.ACK._.acct.tasks.q.1.20.30.1700.7",
        "$JS.ACK.hub.acct.tasks.q.1.20.30.1700.7.token"}) {
    const Receipt receipt = parse_receipt(reply).value();
    CHECK(receipt.consumer == "q");
    CHECK(receipt.waiting == 7);
  }
  for (const char* reply :
       {"", "_INBOX.a.b.c.d.e.f.g.h", "$JS.ACK.tasks.q", "$JS.ACK.a.b.c.d.e.f.g.h"}) {
    CHECK_FALSE(parse_receipt(reply));
  }
}

TEST_CASE("rows of metrics are packed exactly, and none gains the names of its neighbours") {
  const std::vector<MetricRow> rows{{1, 10, 0.5, {{"a", 0.1}, {"b", -2}}},
                                    {2, 20, 1.5, {{"b", 3}, {"c", NAN}}}};
  const auto packed = pack_rows(rows);
  const std::vector<MetricRow> back = unpack_rows(packed.get());
  REQUIRE(back.size() == 2);
  CHECK(back[0].values == rows[0].values);
  CHECK(std::tuple(back[1].update, back[1].steps, back[1].time) == std::tuple(2, 20, 1.5));
  CHECK(back[1].values.at("b") == 3);
  CHECK(std::isnan(back[1].values.at("c")));
  CHECK_FALSE(back[1].values.contains("a"));
  CHECK(unpack_rows(pack_rows({}).get()).empty());

  SECTION("a value short") { packed->values.pop_back(); }
  SECTION("a mark short") { packed->lacking.pop_back(); }
  SECTION("a time short") { packed->times.pop_back(); }
  SECTION("an endless name") { packed->names.front().resize(1000, 'x'); }
  CHECK_THROWS_AS(unpack_rows(packed.get()), FormatError);
}

TEST_CASE("commas part a cluster's addresses, but not a password") {
  const auto profile = [](const std::string& server) { return *find_profile({.server = server}); };
  CHECK(profile("a, b:1,nats://[::1]").server == "nats://a:4222,nats://b:1,nats://[::1]:4222");
  CHECK(profile("a,b").nodes().at(1).host() == "b");

  const Profile one = profile("nats://ada:x,y@a");
  CHECK_FALSE(one.is_cluster());
  CHECK(one.password == "x,y");
  const Profile two = profile("tls://ada:x,y@a,tls://ada:x,y@b");
  CHECK(two.server == "tls://a:4222,tls://b:4222");
  CHECK(two.password == "x,y");

  for (const char* bad : {"a,", ",a", "a,,b", "tls://a,b", "a,tls://b"}) {
    CHECK_THROWS_AS(profile(bad), InputError);
  }
}

}  // namespace rollq
