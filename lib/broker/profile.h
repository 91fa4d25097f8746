// Which broker to use, and how to be let in.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rollq {

inline constexpr std::array<const char*, 4> kRoles = {"admin", "submitter", "learner", "worker"};

struct Profile {
  /// "nats://HOST:PORT" or "tls://HOST:PORT", or for a cluster several with commas between. It
  /// holds no secret, so it may be shown.
  std::string server;
  /// Starts every subject and stream name, so that teams can share a server.
  std::string prefix = "rollq";
  /// One of kRoles, if it is known what the credentials allow.
  std::string role;

  std::string user;
  std::string password;
  std::string token;
  /// A public key, and the path of the file with its seed.
  std::string nkey;
  std::string nkey_seed;
  /// The path of a file with a user's JWT and seed.
  std::string creds;

  /// The authorities to trust, as PEM text; empty for the system's.
  std::string ca;
  /// Paths, for a server that asks for a client certificate.
  std::string cert;
  std::string key;

  /// An HTTP proxy to dial through, as parse_proxy reads it. It may hold a password.
  std::string proxy;

  /// Where it came from, for messages: "--server", "ROLLQ_SERVER" or a file's path.
  std::string source;

  bool uses_tls() const { return server.starts_with("tls://") || !ca.empty() || !cert.empty(); }
  bool has_credentials() const;
  bool is_cluster() const { return server.find(',') != std::string::npos; }
  /// One copy of the profile for each address alone.
  std::vector<Profile> nodes() const;
  /// The host of a profile with one address.
  std::string host() const;
  std::string port() const { return server.substr(server.rfind(':') + 1); }
};

struct Proxy {
  /// "HOST:PORT", which may be shown.
  std::string address;
  std::string host;
  std::string port;
  /// "USER:PASSWORD", or empty.
  std::string login;
};

/// From "http://[USER:PASSWORD@]HOST[:PORT]". Throws InputError, which never repeats it.
Proxy parse_proxy(std::string_view url, const std::string& source);

/// The flags that every program has. Empty where not given.
struct BrokerFlags {
  std::string server;
  std::string profile;
  std::string prefix;
};

/// By --server, --profile, ROLLQ_SERVER, ROLLQ_PROFILE or the default profile, in that order. With
/// both flags, --server replaces the profile's address. Empty if there is none; throws InputError.
std::optional<Profile> find_profile(const BrokerFlags& flags);

/// As find_profile, falling back on a plain nats-server on this machine.
Profile find_profile_or_localhost(const BrokerFlags& flags);

/// Returns `profile`. Throws InputError if it was made for another role than `role`.
Profile require_role(const Profile& profile, std::string_view role);

std::filesystem::path default_profile_path();

/// The two parts of HOST:PORT. An IPv6 address stands in brackets.
bool is_host(std::string_view text);
bool is_port(std::string_view text);

/// Relative paths in `text` start at `folder`. Throws InputError.
Profile parse_profile(std::string_view text, const std::string& source,
                      const std::filesystem::path& folder);

/// A profile file, secrets included.
std::string profile_toml(const Profile& profile);

}  // namespace rollq
