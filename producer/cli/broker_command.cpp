#include "producer/cli/broker_command.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/command/command_settings.h"
#include "lib/core/files.h"
#include "lib/core/mailbox.h"
#include "lib/core/memory.h"
#include "lib/core/program.h"
#include "lib/core/text.h"
#include "producer/cli/broker_joining.h"
#include "producer/cli/client.h"
#include "producer/server/config.h"
#include "producer/server/nats_server.h"

namespace rollq {
namespace {

constexpr const char* kDefaultListen = "127.0.0.1:4222";

/// A port that the server opens, and the address under which others reach it.
struct ListenPort {
  Address inside;
  Address outside;

  bool is_loopback() const { return inside.is_loopback() && outside.is_loopback(); }
};

ListenPort open_door(const std::string& listen, const std::string& listen_flag,
                     const std::string& advertise, const std::string& advertise_flag,
                     const std::string& known_host) {
  ListenPort door{Address::parse(listen, listen_flag)};
  door.outside = advertise.empty() ? door.inside : Address::parse(advertise, advertise_flag);
  if (advertise.empty() && door.inside.is_every_interface()) door.outside.host = known_host;
  if (door.outside.is_every_interface()) {
    throw InputError(fmt::format("{} takes the address that other machines dial, not {}",
                                 advertise_flag, door.outside.host));
  }
  require_free(door.inside, listen_flag);
  return door;
}

std::vector<ListenPort> doors_of(const ListenFlags& flags) {
  std::vector<ListenPort> doors = {open_door(flags.listen.empty() ? kDefaultListen : flags.listen,
                                             "--listen", flags.advertise, "--advertise",
                                             host_name())};
  if (flags.advertise.empty() && doors[0].inside.is_every_interface()) {
    say("the profiles name this machine as {}; if others know it by another name or address, add "
        "--advertise HOST:PORT",
        doors[0].outside.host);
  }
  if (flags.websocket.empty()) return doors;
  const Address known = doors[0].outside;
  doors.push_back(open_door(flags.websocket, "--websocket", flags.advertise_websocket,
                            "--advertise-websocket",
                            known.is_loopback() ? host_name() : known.host));
  if (doors[0].inside.port == doors[1].inside.port) {
    throw InputError("--listen and --websocket need a port each");
  }
  return doors;
}

/// Throws InputError if other machines could reach a server that anyone can crash.
void require_sound_server(const std::vector<ListenPort>& doors, const ServerVersion& version) {
  if (!has_published_faults(version)) return;
  const std::string fault =
      fmt::format("{} is version {}, which has published crashes that need no login",
                  nats_server_program().string(), fmt::join(version, "."));
  constexpr std::string_view kRemedy =
      "use 2.14.3 or newer, or 2.12 from 2.12.12: unset ROLLQ_NATS_SERVER for the one that comes "
      "with rollq, or name another in it";
  for (const ListenPort& door : doors) {
    if (door.inside.is_loopback()) continue;
    throw InputError(
        fmt::format("{}, so it may not listen on {}; {}", fault, door.inside.text(), kRemedy));
  }
  if (std::ranges::all_of(doors, &ListenPort::is_loopback)) return;
  say("{}; before you forward a port to it, {}", fault, kRemedy);
}

std::optional<ServerIdentity> identity_for(const std::vector<ListenPort>& doors,
                                           const ListenFlags& flags, const BrokerFolder& folder) {
  std::vector<Address> names;
  names.reserve(doors.size());
  for (const ListenPort& door : doors) names.push_back(door.outside);
  if (!flags.cert.empty()) return checked_identity(flags.cert, flags.key, flags.ca, names);
  if (std::ranges::all_of(doors, &ListenPort::is_loopback)) return std::nullopt;
  // So that programs on this side of a NAT can dial it directly.
  for (const ListenPort& door : doors) {
    if (!door.inside.is_every_interface()) names.push_back(door.inside);
  }
  for (const char* host : {"localhost", "127.0.0.1", "::1"}) names.push_back({host});
  return certify(folder.server_folder(), names);
}

/// The limit is chosen once. The server's own would shrink at each start by what it has stored.
std::int64_t storage_for(const BrokerFolder& folder, const std::string& flag, std::int64_t last) {
  constexpr std::int64_t kMinStorage = std::int64_t{1} << 20;
  if (flag.empty() && last > 0) return last;
  std::uintmax_t stored = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.server_folder())) {
    if (entry.is_regular_file()) stored += entry.file_size();
  }
  const auto most =
      static_cast<std::int64_t>(stored + std::filesystem::space(folder.path()).available);
  const std::int64_t storage =
      flag.empty() ? most - (most - static_cast<std::int64_t>(stored)) / 4 : parse_bytes(flag);
  if (storage >= kMinStorage && storage <= most) return storage;
  throw InputError(fmt::format(
      "the broker would keep up to {} on a disk that has {} for it; give --storage a size from 1M "
      "up to that, or choose another --dir",
      format_bytes(storage), format_bytes(most)));
}

/// Checks the flags, and saves what follows from them.
ServerSetup prepare(const BrokerFolder& folder, const BrokerOptions& options,
                    const ServerVersion& version) {
  const ListenFlags& given = options.flags;
  const FileLock editing(folder.editing_lock());
  editing.take();
  BrokerState state = folder.read();
  const BrokerState before = state;
  if (given != ListenFlags()) state.flags = given;
  for (std::string* path : {&state.flags.cert, &state.flags.key, &state.flags.ca}) {
    if (!path->empty()) *path = std::filesystem::absolute(*path);
  }
  const std::vector<ListenPort> doors = doors_of(state.flags);
  require_sound_server(doors, version);
  state.storage = storage_for(folder, options.storage, state.storage);
  ServerSetup setup{.listen = doors[0].inside,
                    .identity = identity_for(doors, state.flags, folder),
                    .store = folder.server_folder(),
                    .storage = state.storage,
                    .syncs = version >= ServerVersion{2, 10, 0}};
  state.server = fmt::format("{}://{}", setup.identity ? "tls" : "nats", doors[0].outside.text());
  state.ca = setup.identity ? setup.identity->ca : "";
  state.websocket.clear();
  if (state.revision == 0) {
    for (const char* role : kRoles) folder.add(state, role, role, false);
  }
  if (doors.size() > 1) {
    setup.websocket = doors[1].inside;
    state.websocket =
        fmt::format("{}://{}", setup.identity ? "wss" : "ws", doors[1].outside.text());
    if (before.websocket.empty() && state.find(kFirstLeaf) == nullptr) {
      folder.add(state, kFirstLeaf, "worker", true);
    }
  }
  folder.write(state);
  if (before.revision > 0 && (before.server != state.server || before.ca != state.ca)) {
    say("the address or the authority has changed, so copy the profiles to their machines again");
  }
  return setup;
}

/// Keeps a server in step with the credentials in its folder.
class RunningBroker {
 public:
  RunningBroker(const BrokerFolder& folder, ServerSetup setup, const ServerVersion& version)
      : folder_(folder), setup_(std::move(setup)), version_(version), state_(folder.read()) {
    write_config();
    start();
    folder_.set_applied(state_.revision);
  }

  RunningBroker(const RunningBroker&) = delete;
  RunningBroker& operator=(const RunningBroker&) = delete;
  ~RunningBroker() {
    if (server_) server_->stop();
  }

  const BrokerState& state() const { return state_; }
  const std::filesystem::path& log() const { return server_->log(); }

  /// Throws Error if the server has ended.
  void tend() {
    if (const auto ending = server_->process().ended()) {
      throw Error(
          fmt::format("nats-server {}:{}", describe_ending(*ending), log_tail(server_->log())));
    }
    BrokerState next = folder_.read();
    if (next.revision <= state_.revision) return;
    // A reload cuts off a client whose credentials are gone, but not a leaf node.
    const bool cuts_leaf = std::ranges::any_of(state_.credentials, [&](const Credentials& holder) {
      return holder.leaf && !holds(next.credentials, holder);
    });
    state_ = std::move(next);
    write_config();
    // Before 2.10, a request from one account to another in the middle of a reload can crash the
    // server, or leave every later one unanswered.
    const bool reloads_safely = version_ >= ServerVersion{2, 10, 0};
    if (cuts_leaf || !reloads_safely || !server_->reload()) {
      say("restarting nats-server for the change of credentials");
      server_->stop();
      start();
    }
    folder_.set_applied(state_.revision);
    say("credentials changed: {} in force", state_.credentials.size());
  }

 private:
  std::filesystem::path config() const { return folder_.server_folder() / "nats-server.conf"; }

  void write_config() const {
    write_file(config(), bytes_of(server_config(setup_, state_.credentials)), 0600);
  }

  /// If this process is killed, the server still closes its store in good order.
  void start() { server_.emplace(config(), folder_.server_folder(), SIGINT); }

  const BrokerFolder& folder_;
  ServerSetup setup_;
  ServerVersion version_;
  BrokerState state_;
  std::optional<NatsServer> server_;
};

}  // namespace

void run_broker(const BrokerOptions& options, const std::function<void(const Output&)>& on_ready) {
  StopSignals signals;
  Bell bell;
  const SignalWatch::Listener listener(signals, [&](int) { bell.ring(); });
  const BrokerFolder folder = BrokerFolder::create(options.folder);
  const FileLock running(folder.running_lock());
  if (!running.try_to_take()) {
    throw InputError(
        fmt::format("a broker is already running in {}; stop it, or choose another --dir",
                    folder.path().string()));
  }
  const ServerVersion version = nats_server_version();
  RunningBroker broker(folder, prepare(folder, options, version), version);
  on_ready(welcome(folder, broker.state()));
  say("the broker is ready, and Ctrl-C stops it; the server's log is {}", broker.log().string());
  while (signals.stop_requests() == 0) {
    broker.tend();
    bell.wait_for(std::chrono::milliseconds(100));
  }
  say("stopping");
}

}  // namespace rollq
