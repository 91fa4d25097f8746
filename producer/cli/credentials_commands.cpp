// The commands that change who may use a broker, whether or not it runs.
#include <fmt/format.h>

#include <thread>

#include "lib/core/error.h"
#include "lib/core/log.h"
#include "lib/core/nearest.h"
#include "lib/core/text.h"
#include "producer/cli/broker_command.h"
#include "producer/cli/broker_joining.h"
#include "producer/cli/table.h"

namespace rollq {
namespace {

/// Whether a broker runs. If one does, this returns once it has put `revision` into force.
bool wait_until_in_force(const BrokerFolder& folder, std::int64_t revision) {
  const FileLock running(folder.running_lock());
  const Time start = Clock::now();
  Reminder slow(std::chrono::seconds(10));
  while (running.is_held_by_another()) {
    if (folder.applied() >= revision) return true;
    if (seconds_since(start) > 3) slow.say("waiting: the broker has not yet taken the change");
    if (seconds_since(start) > 60) {
      throw Error("the change is saved, but the running broker has not taken it; restart that");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  say("no broker is running in {}; the change holds from its next start", folder.path().string());
  return false;
}

[[noreturn]] void refuse_unknown_name(const BrokerFolder& folder, const BrokerState& state,
                                      const std::string& name) {
  std::vector<std::string> names;
  names.reserve(state.credentials.size());
  for (const Credentials& holder : state.credentials) names.push_back(holder.name);
  throw InputError(fmt::format(
      "no credentials are named '{}'; {}", name,
      names.empty() ? "all have been revoked"
                    : fmt::format("{}`rollq broker list --dir {}` shows all",
                                  nearest_and(name, names), shell_quoted(folder.path().string()))));
}

/// Saves what `change` makes of the state, with no other change in between.
BrokerState edit_state(const BrokerFolder& folder,
                       const std::function<void(BrokerState&)>& change) {
  const FileLock editing(folder.editing_lock());
  editing.take();
  BrokerState state = folder.read();
  change(state);
  folder.write(state);
  return state;
}

}  // namespace

Output issue_command(const BrokerOptions& options) {
  const BrokerFolder folder = BrokerFolder::open(options.folder);
  const BrokerState state = edit_state(folder, [&](BrokerState& edited) {
    if (options.leaf && edited.websocket.empty()) {
      throw InputError("--leaf needs a broker that was started with --websocket HOST:PORT");
    }
    folder.add(edited, options.name, options.role, options.leaf);
  });
  Output output = how_to_join(folder, state, state.credentials.back());
  output.data["running"] = wait_until_in_force(folder, state.revision);
  output.text.insert(0,
                     fmt::format("Issued '{}', with the role {}.\n", options.name, options.role));
  return output;
}

Output revoke_command(const BrokerOptions& options) {
  const BrokerFolder folder = BrokerFolder::open(options.folder);
  const BrokerState state = edit_state(folder, [&](BrokerState& edited) {
    const Credentials* holder = edited.find(options.name);
    if (holder == nullptr) refuse_unknown_name(folder, edited, options.name);
    folder.remove_handout(*holder);
    std::erase(edited.credentials, Credentials(*holder));
  });
  Output output{.text = fmt::format("Revoked '{}'.\n", options.name)};
  output.data["revoked"] = options.name;
  output.data["running"] = wait_until_in_force(folder, state.revision);
  return output;
}

Output credentials_command(const BrokerOptions& options) {
  const BrokerFolder folder = BrokerFolder::open(options.folder);
  const BrokerState state = folder.read();
  std::vector<TableRow> rows = {{"NAME", "ROLE", "PATH"}};
  for (const Credentials& holder : state.credentials) {
    rows.push_back({holder.name, holder.role, folder.handout(holder).string()});
  }
  Output output{.text = render_table(rows)};
  output.data["server"] = state.server;
  output.data["running"] = FileLock(folder.running_lock()).is_held_by_another();
  output.data["credentials"] = all_credentials_json(folder, state);
  return output;
}

}  // namespace rollq
