#include "lib/broker/profile.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/pem.h>

#include <charconv>
#include <memory>
#include <utility>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/program.h"
#include "lib/core/settings.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestSecret = 4096;
constexpr std::size_t kLongestPem = 1 << 20;

SettingKeys profile_keys(Profile& profile, const std::filesystem::path& folder) {
  SettingKeys keys;
  const auto add = [&](const std::string& name, Field field) {
    keys.add(name, std::move(field), OnResume::free, "");
  };
  add("server", text_field(profile.server, kLongestSecret));
  add("prefix", word_field(profile.prefix, 32));
  add("role", word_field(profile.role, 32));
  add("user", text_field(profile.user, kLongestSecret));
  add("password", text_field(profile.password, kLongestSecret));
  add("token", text_field(profile.token, kLongestSecret));
  add("nkey", text_field(profile.nkey, kLongestSecret));
  add("nkey_seed", path_field(profile.nkey_seed, folder));
  add("creds", path_field(profile.creds, folder));
  add("ca", text_field(profile.ca, kLongestPem));
  add("cert", path_field(profile.cert, folder));
  add("key", path_field(profile.key, folder));
  add("proxy", text_field(profile.proxy, kLongestSecret));
  return keys;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned byte = 0;
    const bool escaped =
        text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(&text[at + 1], &text[at + 2] + 1, byte, 16).ptr == &text[at + 2] + 1;
    decoded += escaped ? static_cast<char>(byte) : text[at];
    if (escaped) at += 2;
  }
  return decoded;
}

std::pair<std::string_view, std::string_view> host_and_port(std::string_view address,
                                                            std::string_view default_port) {
  if (address.ends_with('/')) address.remove_suffix(1);
  const std::size_t colon = address.ends_with(']') ? std::string_view::npos : address.rfind(':');
  return {address.substr(0, colon),
          colon == std::string_view::npos ? default_port : address.substr(colon + 1)};
}

std::string without_brackets(std::string_view host) {
  return std::string(host.starts_with('[') ? host.substr(1, host.size() - 2) : host);
}

/// Moves any credentials out of `url`. Errors never repeat it, since it may hold a password.
std::string take_address(Profile& profile, std::string_view url, const std::string& source) {
  std::string scheme = "nats";
  if (const std::size_t end = url.find("://"); end != std::string_view::npos) {
    scheme = url.substr(0, end);
    url.remove_prefix(end + 3);
  }
  if (scheme != "nats" && scheme != "tls") {
    throw InputError(fmt::format(
        "{}: a broker's address starts with nats:// or tls://. For WebSocket, run a leaf node "
        "beside rollq, as docs/deployment.md shows",
        source));
  }
  if (const std::size_t at = url.rfind('@'); at != std::string_view::npos) {
    const std::string_view secret = url.substr(0, at);
    const std::size_t colon = secret.find(':');
    for (std::string* replaced : {&profile.role, &profile.user, &profile.password, &profile.token,
                                  &profile.nkey, &profile.nkey_seed, &profile.creds}) {
      replaced->clear();
    }
    if (colon == std::string_view::npos) {
      profile.token = percent_decoded(secret);
    } else {
      profile.user = percent_decoded(secret.substr(0, colon));
      profile.password = percent_decoded(secret.substr(colon + 1));
    }
    url.remove_prefix(at + 1);
  }
  const auto [host, port] = host_and_port(url, "4222");
  if (!is_host(host) || !is_port(port)) {
    throw InputError(fmt::format(
        "{}: write the broker's address as nats://HOST:PORT, with a port from 1 to 65535", source));
  }
  // Another address for the same profile must not send its secret in the clear.
  if (profile.server.starts_with("tls://")) scheme = "tls";
  return fmt::format("{}://{}:{}", scheme, host, port);
}

/// A comma that comes before an @ may be part of a password, unless a scheme follows it.
std::vector<std::string_view> addresses_in(std::string_view list) {
  std::vector<std::string_view> addresses;
  for (std::size_t comma = 0; (comma = list.find(',', comma)) != std::string_view::npos;) {
    std::string_view rest = list.substr(++comma);
    while (rest.starts_with(' ')) rest.remove_prefix(1);
    if (holds(rest, '@') && !rest.starts_with("nats://") && !rest.starts_with("tls://")) continue;
    addresses.push_back(list.substr(0, std::exchange(comma, 0) - 1));
    list = rest;
  }
  addresses.push_back(list);
  return addresses;
}

void set_address(Profile& profile, std::string_view list, const std::string& source) {
  std::vector<std::string> addresses;
  for (const std::string_view url : addresses_in(list)) {
    addresses.push_back(take_address(profile, url, source));
    if (addresses.back().starts_with("tls") != addresses.front().starts_with("tls")) {
      throw InputError(fmt::format("{}: start every address with tls://, or none", source));
    }
  }
  profile.server = fmt::format("{}", fmt::join(addresses, ","));
}

void require_together(const std::string& one, const std::string& other, const char* keys,
                      const std::string& source) {
  if (one.empty() == other.empty()) return;
  throw InputError(fmt::format("{}: state both {}, or neither", source, keys));
}

/// The hint in the first line of a syntax error, if it is of a kind that never repeats a value.
std::string_view quiet_hint(std::string_view words) {
  for (const char* start : {"; save the file", "; remove the", "; replace the", "; the line holds",
                            "; write paths", "; start a comment"}) {
    const std::size_t at = words.find(start);
    if (at != std::string_view::npos && at == words.find(';')) return words.substr(at + 2);
  }
  return R"(write each key once, as key = "text")";
}

/// The parser's own account quotes the line, which may hold a secret.
SettingValue parse_quietly(std::string_view text, const std::string& source) {
  try {
    return parse_toml(text, source);
  } catch (const InputError& error) {
    const std::string_view words = error.what();
    const std::size_t end = words.find(": this is not valid TOML");
    if (end == std::string_view::npos) throw;
    throw InputError(fmt::format(
        "{}: this is not valid TOML; {}. The line is not shown, since it may hold a secret",
        words.substr(0, end), quiet_hint(words.substr(end, words.find('\n', end) - end))));
  }
}

/// Refuses, without showing it, each value that a later error would show.
void check_quietly(const SettingValue& value) {
  const auto refusal = [&](std::string_view advice) {
    return InputError(fmt::format("{}: {} {}", value.origin, value.name, advice));
  };
  if (value.kind == SettingValue::Kind::table) {
    throw refusal("is a table, and a profile has none; put its keys at the top");
  }
  if (value.kind != SettingValue::Kind::text) throw refusal("takes text; write it in quotes");
  if (value.name != "ca" && value.text.size() > kLongestSecret) {
    throw refusal(fmt::format("takes at most {} bytes", kLongestSecret));
  }
  constexpr std::size_t kSeedLength = 58;
  const bool is_seed = value.text.size() == kSeedLength && value.text.starts_with("SU");
  if (is_seed && value.name == "nkey") throw refusal("takes the public key, which starts with U");
  if (holds(std::array<std::string_view, 4>{"nkey_seed", "creds", "cert", "key"}, value.name) &&
      (is_seed || value.text.find("-----BEGIN") != std::string::npos)) {
    throw refusal("takes the path of a file, not what the file holds");
  }
}

void check_credentials(const Profile& profile) {
  const std::string& source = profile.source;
  require_together(profile.nkey, profile.nkey_seed, "nkey and nkey_seed", source);
  require_together(profile.cert, profile.key, "cert and key", source);
  if (profile.user.empty() && !profile.password.empty()) {
    throw InputError(fmt::format("{}: password needs a user; a secret alone is a token", source));
  }
  const std::array kinds = {profile.user, profile.token, profile.nkey, profile.creds};
  if (std::ranges::count_if(kinds, [](const auto& kind) { return !kind.empty(); }) > 1) {
    throw InputError(fmt::format("{}: state only one of user, token, nkey and creds", source));
  }
  if (!profile.role.empty() && !holds(kRoles, profile.role)) {
    throw InputError(fmt::format("{}: role takes one of {}, not '{}'", source,
                                 fmt::join(kRoles, ", "), profile.role));
  }
}

bool holds_certificate(const std::string& pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> text(BIO_new_mem_buf(pem.c_str(), -1), BIO_free);
  const std::unique_ptr<X509, decltype(&X509_free)> first(
      PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr), X509_free);
  return first != nullptr;
}

Profile profile_in_file(const std::filesystem::path& path) {
  if (path.string().find("://") != std::string::npos || holds(path.string(), '\n')) {
    throw InputError(
        "--profile and ROLLQ_PROFILE take the path of a file; an address goes in --server");
  }
  return parse_profile(read_settings_file(path), path.string(), path.parent_path());
}

Profile profile_of_url(const std::string& url, const std::string& source) {
  Profile profile{.source = source};
  set_address(profile, url, source);
  return profile;
}

std::optional<Profile> first_profile(const BrokerFlags& flags) {
  if (!flags.profile.empty()) {
    Profile profile = profile_in_file(flags.profile);
    if (!flags.server.empty()) set_address(profile, flags.server, "--server");
    return profile;
  }
  if (!flags.server.empty()) return profile_of_url(flags.server, "--server");
  if (const std::string url = environment_variable("ROLLQ_SERVER"); !url.empty()) {
    return profile_of_url(url, "ROLLQ_SERVER");
  }
  if (const std::string path = environment_variable("ROLLQ_PROFILE"); !path.empty()) {
    return profile_in_file(path);
  }
  std::error_code unreadable;
  if (!std::filesystem::exists(default_profile_path(), unreadable)) return std::nullopt;
  return profile_in_file(default_profile_path());
}

Profile with_prefix(Profile profile, const std::string& prefix) {
  if (prefix.empty()) return profile;
  if (!is_word(prefix) || prefix.size() > 32) {
    throw InputError(
        fmt::format("--prefix takes up to 32 letters, digits, - and _, not '{}'", prefix));
  }
  profile.prefix = prefix;
  return profile;
}

}  // namespace

bool is_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  return error == std::errc() && end == text.data() + text.size() && port > 0;
}

bool is_host(std::string_view text) {
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  const std::string_view others = bracketed ? "[]:.%" : ".-_";
  return !text.empty() && std::ranges::all_of(text, [&](char character) {
    return std::isalnum(static_cast<unsigned char>(character)) != 0 || holds(others, character);
  });
}

bool Profile::has_credentials() const {
  return !user.empty() || !token.empty() || !nkey.empty() || !creds.empty() || !cert.empty();
}

std::vector<Profile> Profile::nodes() const {
  std::vector<Profile> each;
  for (const std::string_view address : addresses_in(server)) {
    each.emplace_back(*this).server = address;
  }
  return each;
}

std::string Profile::host() const {
  const std::size_t start = server.find("://") + 3;
  return without_brackets(server.substr(start, server.rfind(':') - start));
}

Proxy parse_proxy(std::string_view url, const std::string& source) {
  constexpr std::string_view kScheme = "http://";
  if (url.starts_with(kScheme)) url.remove_prefix(kScheme.size());
  const bool has_other_scheme = url.find("://") != std::string_view::npos;
  Proxy proxy;
  if (const std::size_t at = url.rfind('@'); at != std::string_view::npos) {
    proxy.login = percent_decoded(url.substr(0, at));
    url.remove_prefix(at + 1);
  }
  const auto [host, port] = host_and_port(url, "80");
  if (has_other_scheme || !is_host(host) || !is_port(port)) {
    throw InputError(fmt::format(
        "{}: proxy takes an HTTP proxy, as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT",
        source));
  }
  proxy.address = fmt::format("{}:{}", host, port);
  proxy.host = without_brackets(host);
  proxy.port = port;
  return proxy;
}

std::optional<Profile> find_profile(const BrokerFlags& flags) {
  std::optional<Profile> profile = first_profile(flags);
  if (!profile) return std::nullopt;
  return with_prefix(std::move(*profile), flags.prefix);
}

Profile find_profile_or_localhost(const BrokerFlags& flags) {
  return with_prefix(first_profile(flags).value_or(profile_of_url("127.0.0.1", "the default")),
                     flags.prefix);
}

Profile require_role(const Profile& profile, std::string_view role) {
  if (profile.role.empty() || profile.role == "admin" || profile.role == role) return profile;
  throw InputError(
      fmt::format("{0} is a {1}'s profile, and this program needs a {2}'s or the admin's; use "
                  "--profile {2}.toml",
                  profile.source, profile.role, role));
}

std::filesystem::path default_profile_path() {
  std::filesystem::path folder = environment_variable("XDG_CONFIG_HOME");
  if (folder.empty()) folder = std::filesystem::path(environment_variable("HOME")) / ".config";
  return folder / "rollq" / "profile.toml";
}

Profile parse_profile(std::string_view text, const std::string& source,
                      const std::filesystem::path& folder) {
  Profile profile{.source = source};
  SettingKeys keys = profile_keys(profile, folder);
  const SettingValue document = parse_quietly(text, source);
  std::ranges::for_each(document.items, check_quietly);
  keys.read(document);
  if (!keys.stated("server")) {
    throw InputError(fmt::format(R"({}: add the line server = "nats://HOST:PORT")", source));
  }
  set_address(profile, std::string(profile.server), keys.origin("server"));
  check_credentials(profile);
  if (!profile.proxy.empty()) parse_proxy(profile.proxy, keys.origin("proxy"));
  for (const std::string& path : {profile.nkey_seed, profile.creds, profile.cert, profile.key}) {
    // A missing file is an error now, and not a reason to retry for ever.
    if (!path.empty()) read_file(path, kLongestPem);
  }
  if (!profile.ca.empty() && profile.ca.find("-----BEGIN") == std::string::npos) {
    profile.ca = text_of(read_file(folder / profile.ca, kLongestPem));
  }
  if (!profile.ca.empty() && !holds_certificate(profile.ca)) {
    throw InputError(fmt::format("{}: ca holds no certificate in PEM form; copy it again, whole",
                                 keys.origin("ca")));
  }
  return profile;
}

std::string profile_toml(const Profile& profile) {
  Profile bound = profile;
  const SettingKeys keys = profile_keys(bound, {});
  std::string text;
  for (const SettingKey& key : keys.all()) {
    const std::string value = keys.value(key.name);
    if (!value.empty() && value != toml_text("")) text += fmt::format("{} = {}\n", key.name, value);
  }
  return text;
}

}  // namespace rollq
