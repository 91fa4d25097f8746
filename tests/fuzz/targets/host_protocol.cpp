// An input is all that a host of two environments writes to its socket: its answers to describe,
// to reset, and to steps.
#include <sys/socket.h>

#include "lib/core/wire.h"
#include "lib/hosted/host_socket.h"
#include "lib/hosted/reply_flags.h"
#include "lib/hosted/reply_reader.h"
#include "tests/fuzz/targets/targets.h"

namespace rollq::fuzz {
namespace {

constexpr std::size_t kHostedEnvs = 2;
/// A socket holds more, so one write takes it all.
constexpr std::size_t kLongestTalk = 32'000;

/// Two masked agents, which see two numbers or an image of eight bytes.
Bytes talk_of_host(bool image) {
  wire::HostReplyT description;
  for (const char* agent : {"north", "south"}) {
    wire::SeatT& seat = *description.seats.emplace_back(boxed(wire::SeatT()));
    seat.agent = agent;
    seat.observation_shape = image ? std::vector{2, 2, 2} : std::vector{2};
    seat.image = image;
    seat.choices = image ? std::vector{3} : std::vector{2, 1};
    seat.masked = true;
    seat.field_names = {"hand"};
    seat.field_sizes = {2};
  }
  wire::HostReplyT start;
  start.flags.assign(4, host::kActs);
  start.observations.resize(32);
  start.masks.assign(12, 1);
  wire::HostReplyT step = start;
  step.rewards = {1, 0, -1, 0};
  step.endings = {0, 0};
  wire::HostReplyT ending = step;
  ending.flags[0] |= host::kTerminated;
  ending.flags[2] |= host::kTruncated;
  ending.endings = {host::kEnded, host::kFailed};
  ending.final_observations.resize(16);
  ending.final_masks.resize(6);
  ending.metric_envs = {0};
  ending.metric_names = {"won"};
  ending.metric_values = {1};

  Bytes talk;
  for (const wire::HostReplyT& reply : {description, start, step, ending, step}) {
    const Bytes message = encode(reply);
    const std::uint64_t length = message.size();
    std::copy_n(reinterpret_cast<const std::uint8_t*>(&length), sizeof length,
                std::back_inserter(talk));
    std::ranges::copy(message, std::back_inserter(talk));
  }
  return talk;
}

Descriptor socket_with(ByteView talk) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) throw std::runtime_error("no socket");
  const Descriptor hosts_end(ends[1]);
  send(hosts_end.get(), talk.data(), std::min(talk.size(), kLongestTalk), 0);
  return Descriptor(ends[0]);
}

void listen_to_host(const Bytes& input) {
  const Descriptor socket = socket_with(input);
  Bytes message;
  const auto hear = [&] { return receive_message(socket.get(), message, [] {}); };
  const auto reply = [&]() -> const wire::HostReply& { return verified<wire::HostReply>(message); };

  HostSet hosts({.options = {.foreground = true}}, {.envs = kHostedEnvs});
  if (!hear()) throw Error("it has gone");
  hosts.take_description(reply());
  for (const Seat& seat : hosts.spec().seats) {
    if (seat.observation.size() + seat.action.mask_size() > kLongestTalk) {
      throw Error("no reply here could be as long as its seats ask");
    }
  }
  ReplyReader reader(hosts);
  EnvOutput out(hosts.spec(), kHostedEnvs);
  reader.clear(out);
  Bytes stepping(kHostedEnvs, 1);
  if (!hear()) throw Error("it has gone");
  reader.read_start(hosts.shards().front(), reply(), stepping, out);
  for (int step = 0; hear(); ++step) {
    stepping.front() = step < 2;
    reader.read_step(hosts.shards().front(), reply(), stepping, out);
  }
  reader.load(reader.save(out), out);
}

}  // namespace

Target host_protocol() {
  return {"host", [] { return std::vector{talk_of_host(false), talk_of_host(true)}; },
          listen_to_host};
}

}  // namespace rollq::fuzz
