#include "lib/broker/exec_policy.h"

#include "lib/broker/placement.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace rollq {

ExecPolicy::ExecPolicy(Broker& broker, const std::string& choice, std::function<void()> allowed)
    : broker_(broker),
      always_(choice == "always"),
      automatic_(choice == "auto"),
      allowed_(std::move(allowed)),
      checks_(broker.timing().heartbeat(), [this] { check(); }) {}

void ExecPolicy::check() {
  Connection& link = broker_.control();
  if (!automatic_ || !link.wait_until_up(broker_.timing().heartbeat())) return;
  // Another dial may have reached another server.
  const std::uint64_t dial = link.dials();
  if (dial == checked_dial_) return;
  try {
    if (broker_.is_authenticated()) {
      authenticated_dial_ = dial;
      allowed_();
    }
    checked_dial_ = dial;
  } catch (const UnavailableError&) {
    checked_dial_ = 0;
  }
}

bool ExecPolicy::update(std::vector<std::string>& capabilities) const {
  const std::uint64_t dial = authenticated_dial_;
  const bool allowed = always_ || (dial != 0 && dial == broker_.control().dials());
  if (allowed == holds(capabilities, capability::kExec)) return false;
  if (allowed) {
    capabilities.emplace_back(capability::kExec);
  } else {
    std::erase(capabilities, capability::kExec);
  }
  return true;
}

}  // namespace rollq
