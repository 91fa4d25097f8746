#include "producer/server/config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/core/hash.h"
#include "producer/server/nats_server.h"
#include "producer/server/roles.h"

namespace rollq {
namespace {

/// Holds the streams, and everyone but the workers.
constexpr std::string_view kAccount = "ROLLQ";
/// The server sends an answer to whatever reply subject a request names, unchecked. In an account
/// of their own, the only subjects that workers can aim it at are those that they may use anyway.
constexpr std::string_view kWorkerAccount = "WORKERS";
/// JetStream calls cross a leaf node's link only under the name of a domain.
constexpr std::string_view kDomain = "hub";
constexpr std::string_view kApiRoot = "$JS.API.";
constexpr const char* kEveryCall = "$JS.API.>";
/// The server's 2 s are too few for a busy machine far away.
constexpr int kLoginSeconds = 10;
/// The server cuts off a client that takes longer than this over what it is sent. With its own
/// 10 s, a part would need 200 kbit/s.
constexpr std::string_view kWriteDeadline = "write_deadline: \"5m\"\n";

std::string config_list(const std::vector<std::string>& items) {
  std::string text = "[\n";
  for (const std::string& item : items) text += fmt::format("          {}\n", config_text(item));
  return text + "        ]";
}

std::string domain_form(std::string_view subject) {
  if (!subject.starts_with(kApiRoot)) return std::string(subject);
  return fmt::format("$JS.{}.API.{}", kDomain, subject.substr(kApiRoot.size()));
}

/// Some servers check a subject before they map it, and some after.
void add_domain_forms(std::vector<std::string>& subjects) {
  for (const std::string& subject : std::vector(subjects)) {
    if (subject.starts_with(kApiRoot)) subjects.push_back(domain_form(subject));
  }
}

/// A line of an account's `mappings`, which sends `subjects` to the domain's JetStream calls.
std::string mapping_to_domain(const std::string& subjects) {
  return fmt::format("    {}: {}\n", config_text(subjects), config_text(domain_form(kEveryCall)));
}

bool is_worker(const Credentials& user) { return user.role == name_of(Party::worker); }

std::string user_entry(const Credentials& user, std::string_view connection_type) {
  std::string text = fmt::format(
      "    {{\n      user: {}\n      password: {}\n      allowed_connection_types: [{}]\n",
      config_text(user.name), config_text(user.password), config_text(connection_type));
  if (auto allowed = permissions_of(user.role, Names(Profile().prefix))) {
    if (user.leaf || is_worker(user)) add_domain_forms(allowed->publish);
    text +=
        fmt::format("      permissions {{\n        publish: {}\n        subscribe: {}\n      }}\n",
                    config_list(allowed->publish), config_list(allowed->subscribe));
  }
  return text + "    }\n";
}

std::string account_block(std::string_view name, const std::string& settings,
                          const std::string& users) {
  return fmt::format("{} {{\n{}  users: [\n{}  ]\n}}\n", name, settings, users);
}

/// What workers publish enters as a service, so that the answer finds its way back. What they
/// subscribe to leaves as a stream. One subject may do both.
std::string exports_to_workers(const Permissions& allowed) {
  std::string lines;
  const auto add = [&](std::string_view kind, const std::string& subject) {
    lines += fmt::format("    {{ {}: {}, accounts: [{}] }}\n", kind, config_text(subject),
                         kWorkerAccount);
  };
  for (const std::string& subject : allowed.publish) add("service", subject);
  for (const std::string& subject : allowed.subscribe) add("stream", subject);
  return fmt::format("  exports: [\n{}  ]\n", lines);
}

std::string imports_of_workers(const Permissions& allowed) {
  std::string lines;
  const auto add = [&](std::string_view kind, const std::string& subject) {
    const std::string own_name = domain_form(subject);
    lines += fmt::format("    {{ {}: {{ account: {}, subject: {} }}{} }}\n", kind, kAccount,
                         config_text(subject),
                         own_name == subject ? "" : fmt::format(", to: {}", config_text(own_name)));
  };
  for (const std::string& subject : allowed.publish) add("service", subject);
  for (const std::string& subject : allowed.subscribe) add("stream", subject);
  // The server itself answers $JS.API in every account, here to say that JetStream is off. So the
  // calls are imported under the domain's names. The second mapping hides the server's own, from
  // those names back to $JS.API.
  return fmt::format("  imports: [\n{}  ]\n  mappings {{\n{}{}  }}\n", lines,
                     mapping_to_domain(kEveryCall), mapping_to_domain(domain_form(kEveryCall)));
}

std::string server_accounts(const std::vector<Credentials>& users, std::int64_t storage) {
  const std::string worker(name_of(Party::worker));
  // A server without users lets everyone in, so there is always one, whose password nobody gets.
  std::string workers = user_entry({"(nobody)", worker, random_hex(24)}, "STANDARD");
  std::string others;
  for (const Credentials& user : users) {
    (is_worker(user) ? workers : others) +=
        user_entry(user, user.leaf ? "LEAFNODE_WS" : "STANDARD");
  }
  const Permissions allowed = permissions_of(worker, Names(Profile().prefix)).value();
  // Clients can ask for an account's limit, and not for the server's.
  const std::string limit = fmt::format("  jetstream {{ max_file: {} }}\n", storage);
  return fmt::format("accounts {{\n{}{}}}\n",
                     account_block(kAccount, limit + exports_to_workers(allowed), others),
                     account_block(kWorkerAccount, imports_of_workers(allowed), workers));
}

std::string tls_block(const ServerIdentity& identity) {
  return fmt::format("tls {{ cert_file: {}, key_file: {}, timeout: {} }}",
                     config_text(identity.cert.string()), config_text(identity.key.string()),
                     kLoginSeconds);
}

}  // namespace

std::string server_config(const ServerSetup& setup, const std::vector<Credentials>& users) {
  std::string text = fmt::format(
      "# rollq broker writes this file anew at each start and each change of credentials.\n"
      "listen: {}\n"
      "jetstream {{ store_dir: {}, domain: {}, max_file_store: {}, max_memory_store: {}{} }}\n"
      "authorization {{ timeout: {} }}\n",
      config_text(setup.listen.text()), config_text(setup.store.string()), kDomain, setup.storage,
      memory_for_streams(), setup.syncs ? ", sync_interval: always" : "", kLoginSeconds);
  text += kWriteDeadline;
  if (setup.identity) text += tls_block(*setup.identity) + "\n";
  if (setup.websocket) {
    // The server takes leaf nodes over WebSocket only if it has a port of their own as well.
    text += fmt::format(
        "websocket {{ listen: {}, {} }}\n"
        "leafnodes {{ host: \"127.0.0.1\", port: -1, no_advertise: true }}\n",
        config_text(setup.websocket->text()),
        setup.identity ? tls_block(*setup.identity) : "no_tls: true");
  }
  return text + server_accounts(users, setup.storage);
}

std::string leaf_config(const BrokerState& state, const Credentials& holder) {
  std::string url = state.websocket;
  url.insert(url.find("://") + 3, fmt::format("{}:{}@", holder.name, holder.password));
  std::string tls;
  if (url.starts_with("wss://")) {
    tls = fmt::format(
        "  tls {{ {}timeout: {} }}\n",
        state.ca.empty() ? "" : fmt::format("ca_file: {}, ", config_text(kLeafAuthorityFile)),
        kLoginSeconds);
  }
  return fmt::format(
      "# In this folder, run: nats-server -c leaf.conf\n"
      "listen: {0}\n{5}"
      "leafnodes {{ remotes: [ {{\n  url: {2}\n  account: {1}\n{3}}} ] }}\naccounts {{\n{4}}}\n",
      config_text(kLeafAddress), kAccount, config_text(url), tls,
      account_block(kAccount, fmt::format("  mappings {{\n{}  }}\n", mapping_to_domain(kEveryCall)),
                    user_entry(holder, "STANDARD")),
      kWriteDeadline);
}

}  // namespace rollq
