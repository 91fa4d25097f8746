#include "producer/server/broker_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include <nlohmann/json.hpp>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "producer/server/config.h"

namespace rollq {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ListenFlags, listen, advertise, websocket, advertise_websocket,
                                   cert, key, ca)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Credentials, name, role, password, leaf)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BrokerState, revision, flags, server, websocket, ca, credentials,
                                   storage)

namespace {

constexpr std::size_t kPasswordBytes = 24;
constexpr struct flock kWholeFile = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

void make_private_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  if (mkdir(path.c_str(), 0700) == 0) return;
  const std::string cause = std::strerror(errno);
  if (std::filesystem::is_directory(path, ignored)) return;
  throw InputError(fmt::format("cannot make the folder {}: {}", path.string(), cause));
}

void write_private(const std::filesystem::path& path, const std::string& text) {
  write_file(path, bytes_of(text), 0600);
}

bool is_sound(const Credentials& holder) {
  return is_word(holder.name) && holds(kRoles, holder.role) && is_word(holder.password);
}

}  // namespace

const Credentials* BrokerState::find(const std::string& name) const {
  const auto found = std::ranges::find(credentials, name, &Credentials::name);
  return found == credentials.end() ? nullptr : &*found;
}

Profile BrokerState::profile_of(const Credentials& holder) const {
  return {.server = holder.leaf ? fmt::format("nats://{}", kLeafAddress) : server,
          .role = holder.role,
          .user = holder.name,
          .password = holder.password,
          .ca = holder.leaf ? "" : ca};
}

FileLock::FileLock(const std::filesystem::path& path)
    : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
  if (file_ >= 0) return;
  throw InputError(fmt::format("cannot open {}: {}", path.string(), std::strerror(errno)));
}

FileLock::~FileLock() { close(file_); }

void FileLock::take() const {
  if (fcntl(file_, F_OFD_SETLKW, &kWholeFile) == 0) return;
  throw Error(fmt::format("cannot lock the broker's folder: {}", std::strerror(errno)));
}

bool FileLock::try_to_take() const { return fcntl(file_, F_OFD_SETLK, &kWholeFile) == 0; }

bool FileLock::is_held_by_another() const {
  struct flock holder = kWholeFile;
  return fcntl(file_, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
}

BrokerFolder::BrokerFolder(const std::string& path) {
  if (path.empty()) throw InputError("add --dir DIR: the folder for the broker's files");
  path_ = std::filesystem::absolute(path).lexically_normal();
  if (!path_.has_filename()) path_ = path_.parent_path();
}

BrokerFolder BrokerFolder::create(const std::string& path) {
  BrokerFolder folder(path);
  make_private_folder(folder.path());
  make_private_folder(folder.server_folder());
  return folder;
}

BrokerFolder BrokerFolder::open(const std::string& path) {
  BrokerFolder folder(path);
  if (folder.read().revision > 0) return folder;
  throw InputError(fmt::format("no broker has run in {}; start one with: rollq broker --dir {}",
                               path, shell_quoted(path)));
}

std::filesystem::path BrokerFolder::handout(const Credentials& holder) const {
  return path_ / (holder.name + (holder.leaf ? "-leaf" : ".toml"));
}

BrokerState BrokerFolder::read() const {
  if (access(state_file().c_str(), F_OK) != 0 && errno != EACCES) return {};
  const auto damaged = [&] {
    return InputError(fmt::format(
        "{} is damaged; restore it, or remove it and the profiles to make new credentials",
        state_file().string()));
  };
  try {
    nlohmann::json stored = nlohmann::json::parse(read_file(state_file()));
    // The first release left the limit to the server.
    stored.emplace("storage", 0);
    auto state = stored.get<BrokerState>();
    if (!std::ranges::all_of(state.credentials, is_sound)) throw damaged();
    return state;
  } catch (const nlohmann::json::exception&) {
    // The parser's own words could quote a password.
    throw damaged();
  }
}

void BrokerFolder::write(BrokerState& state) const {
  ++state.revision;
  write_private(state_file(), nlohmann::json(state).dump(2) + "\n");
  for (const Credentials& holder : state.credentials) write_handout(state, holder);
}

void BrokerFolder::write_handout(const BrokerState& state, const Credentials& holder) const {
  const std::filesystem::path path = handout(holder);
  const std::string profile = profile_toml(state.profile_of(holder));
  if (!holder.leaf) return write_private(path, profile);
  if (state.websocket.empty()) return;
  make_private_folder(path);
  write_private(path / (holder.role + ".toml"), profile);
  write_private(path / "leaf.conf", leaf_config(state, holder));
  if (!state.ca.empty()) write_private(path / kLeafAuthorityFile, state.ca);
}

Credentials BrokerFolder::add(BrokerState& state, const std::string& name, const std::string& role,
                              bool leaf) const {
  if (!is_word(name)) {
    throw InputError(
        fmt::format("a name has up to 64 letters, digits, - and _, unlike '{}'", name));
  }
  if (state.find(name) != nullptr) {
    throw InputError(fmt::format(
        "credentials named '{}' exist; choose another name, or revoke them first", name));
  }
  Credentials holder{name, role, random_hex(kPasswordBytes), leaf};
  if (std::filesystem::exists(handout(holder))) {
    throw InputError(fmt::format("{} exists and is not this broker's; move it away first",
                                 handout(holder).string()));
  }
  state.credentials.push_back(holder);
  return holder;
}

void BrokerFolder::remove_handout(const Credentials& holder) const {
  std::filesystem::remove_all(handout(holder));
}

std::int64_t BrokerFolder::applied() const {
  std::int64_t revision = 0;
  std::ifstream(server_folder() / "applied") >> revision;
  return revision;
}

void BrokerFolder::set_applied(std::int64_t revision) const {
  write_private(server_folder() / "applied", std::to_string(revision));
}

}  // namespace rollq
