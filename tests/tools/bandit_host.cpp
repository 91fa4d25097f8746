// A host of the protocol that uses nothing of rollq but its schema. Each episode is one step, in
// which action 1 pays the number that is this program's first argument. It shows its instance's
// number. With a second argument, no episode ends.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "schema/host_reply_generated.h"
#include "schema/host_request_generated.h"

namespace {

namespace wire = rollq::wire;

wire::HostReplyT answer(const wire::HostRequestT& request, std::vector<float>& numbers, float prize,
                        bool is_endless) {
  wire::HostReplyT reply;
  reply.format_version = 1;
  if (request.call == wire::HostCall::open) {
    numbers.clear();
    while (numbers.size() < request.seeds.size()) {
      numbers.push_back(static_cast<float>(request.first_number + std::ssize(numbers)));
    }
  } else if (request.call == wire::HostCall::describe) {
    auto& seat = *reply.seats.emplace_back(std::make_unique<wire::SeatT>());
    seat.agent = "gambler";
    seat.observation_shape = {1};
    seat.choices = {2};
  } else {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(numbers.data());
    reply.observations.assign(bytes, bytes + numbers.size() * sizeof(float));
    reply.flags.assign(numbers.size(), 1);
  }
  if (request.call != wire::HostCall::step) return reply;
  for (const float action : request.actions) reply.rewards.push_back(action * prize);
  reply.endings.assign(numbers.size(), is_endless ? 0 : 1);
  if (is_endless) return reply;
  reply.flags.assign(numbers.size(), 1 + 2);
  reply.final_observations = reply.observations;
  return reply;
}

}  // namespace

int main(int argc, char** argv) {
  const char* const descriptor = std::getenv("ROLLQ_HOST_FD");
  if (argc < 2 || descriptor == nullptr) return 2;
  std::FILE* const in = fdopen(std::stoi(descriptor), "rb");
  std::FILE* const out = fdopen(dup(fileno(in)), "wb");
  std::vector<float> numbers;
  for (std::uint64_t size = 0; std::fread(&size, sizeof size, 1, in) == 1;) {
    std::vector<char> message(size);
    if (std::fread(message.data(), size, 1, in) != 1) break;
    std::puts("a print does no harm");
    const wire::HostReplyT reply =
        answer(*wire::UnPackHostRequest(message.data()), numbers, std::stof(argv[1]), argc > 2);
    flatbuffers::FlatBufferBuilder builder;
    wire::FinishHostReplyBuffer(builder, wire::HostReply::Pack(builder, &reply));
    size = builder.GetSize();
    std::fwrite(&size, sizeof size, 1, out);
    std::fwrite(builder.GetBufferPointer(), size, 1, out);
    std::fflush(out);
  }
  return 0;
}
