#include "producer/server/nats_server.h"

#include <fmt/format.h>

#include <fstream>

#include "lib/broker/status_json.h"
#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/log.h"
#include "lib/core/memory.h"
#include "lib/core/program.h"

namespace rollq {
namespace {

/// 0 until the server has written the file, which it does once it listens.
int port_in(const std::filesystem::path& ports_file) {
  std::ifstream file(ports_file);
  const Json ports = Json::parse(file, nullptr, false);
  if (!ports.is_object() || !ports.contains("nats")) return 0;
  const std::string url = ports["nats"].at(0);
  return std::stoi(url.substr(url.rfind(':') + 1));
}

}  // namespace

std::filesystem::path nats_server_program() {
  if (const std::string chosen = environment_variable("ROLLQ_NATS_SERVER"); !chosen.empty())
    return chosen;
  std::filesystem::path own = program_folder() / "nats-server";
  if (std::filesystem::exists(own)) return own;
  if (const auto program = find_program("nats-server", {"/usr/sbin", "/usr/local/sbin"})) {
    return *program;
  }
  throw UnavailableError(
      fmt::format("{} is missing; run scripts/setup, or name a nats-server in ROLLQ_NATS_SERVER",
                  own.string()));
}

ServerVersion nats_server_version() {
  const TemporaryFolder folder;
  const std::filesystem::path said = folder.path() / "version";
  ChildProcess process({.arguments = {nats_server_program(), "--version"}, .output = said});
  process.wait_until(Clock::now() + std::chrono::seconds(10));
  // It says "nats-server: v2.15.1".
  std::ifstream words(said);
  ServerVersion version{};
  char mark = 0;
  words.ignore(std::numeric_limits<std::streamsize>::max(), ':');
  if (words >> mark >> version[0] >> mark >> version[1] >> mark >> version[2]) return version;
  throw UnavailableError(fmt::format("{} --version gave no version of nats-server:{}",
                                     nats_server_program().string(), log_tail(said)));
}

bool has_published_faults(const ServerVersion& version) {
  const bool is_mended_2_12 = version >= ServerVersion{2, 12, 12} && version[1] == 12;
  return version < ServerVersion{2, 14, 3} && !is_mended_2_12;
}

std::int64_t memory_for_streams() { return usable_memory() / 2; }

std::string config_text(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    const bool plain = byte >= 0x20 && character != '"' && character != '\\';
    quoted += plain ? std::string(1, character) : fmt::format("\\x{:02x}", byte);
  }
  return quoted + '"';
}

std::string log_tail(const std::filesystem::path& log) {
  constexpr std::size_t kLines = 5;
  std::ifstream file(log);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    lines.push_back(line);
    if (lines.size() > kLines) lines.erase(lines.begin());
  }
  std::string tail;
  for (const std::string& line : lines) tail += fmt::format("\n  {}", line);
  return tail;
}

NatsServer::NatsServer(const std::filesystem::path& config, const std::filesystem::path& folder,
                       int orphan_signal, std::vector<std::string> variables)
    : log_(folder / "nats-server.log"),
      process_(
          {.arguments = {nats_server_program(), "--config", config, "--ports_file_dir", folder},
           .output = log_,
           .orphan_signal = orphan_signal,
           .default_variables = std::move(variables)}) {
  const std::filesystem::path ports_file =
      folder / fmt::format("{}_{}.ports", nats_server_program().filename().string(), process_.id());
  const Time start = Clock::now();
  Reminder slow(std::chrono::seconds(10));
  while ((port_ = port_in(ports_file)) == 0) {
    if (const auto ending = process_.wait_until(Clock::now() + std::chrono::milliseconds(1))) {
      throw UnavailableError(
          fmt::format("nats-server {} as it started:{}", describe_ending(*ending), log_tail(log_)));
    }
    if (seconds_since(start) > 5) slow.say("waiting: nats-server is still starting");
  }
  std::filesystem::remove(ports_file);
}

bool NatsServer::reload() {
  std::ifstream file(log_, std::ios::ate);
  process_.send(SIGHUP);
  const Time deadline = Clock::now() + std::chrono::seconds(10);
  std::string said;
  while (Clock::now() < deadline && said.find("Failed to reload") == std::string::npos &&
         !process_.wait_until(Clock::now() + std::chrono::milliseconds(2))) {
    said.append(std::istreambuf_iterator<char>(file), {});
    if (said.find("Reloaded server configuration") != std::string::npos) return true;
  }
  return false;
}

void NatsServer::stop() {
  process_.send(SIGINT);
  Reminder slow(std::chrono::seconds(10));
  const Time start = Clock::now();
  while (!process_.wait_until(Clock::now() + std::chrono::seconds(5))) {
    slow.say("waiting: nats-server is still stopping; it has 30 s");
    if (seconds_since(start) > 30) process_.send(SIGKILL);
  }
}

}  // namespace rollq
