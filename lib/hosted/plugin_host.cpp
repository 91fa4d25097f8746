#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdio>
#include <filesystem>

#include "lib/core/error.h"
#include "lib/core/random.h"
#include "lib/core/wire.h"
#include "lib/hosted/host_main.h"
#include "lib/hosted/host_set.h"
#include "lib/hosted/host_socket.h"
#include "lib/hosted/plugin_instance.h"
#include "lib/hosted/reply_flags.h"
#include "schema/host_reply_generated.h"
#include "schema/host_request_generated.h"

namespace rollq {
namespace {

const RollqEnv& load_plugin(const std::string& path) {
  void* const library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW);
  if (library == nullptr) throw Error(fmt::format("it cannot be loaded: {}", dlerror()));
  const auto entry = reinterpret_cast<decltype(&rollq_env_v1)>(dlsym(library, "rollq_env_v1"));
  if (entry == nullptr) throw Error("it does not define rollq_env_v1, which rollq_env.h declares");
  const RollqEnv* const env = entry();
  if (env == nullptr || env->create == nullptr || env->destroy == nullptr ||
      env->seats == nullptr || env->reset == nullptr || env->step == nullptr) {
    throw Error("its RollqEnv must have create, destroy, seats, reset and step");
  }
  return *env;
}

void append_bytes(Bytes& all, ByteView more) { all.insert(all.end(), more.begin(), more.end()); }

class PluginHost {
 public:
  wire::HostReplyT answer(const wire::HostRequestT& request) {
    if (!request.params.empty()) params_ = request.params;
    wire::HostReplyT reply;
    switch (request.call) {
      case wire::HostCall::open:
        open(request);
        break;
      case wire::HostCall::describe:
        for (const wire::SeatT& seat : envs_.front()->seats()) reply.seats.push_back(boxed(seat));
        reply.resets_some = true;
        break;
      case wire::HostCall::reset:
        for (std::size_t env = 0; env < envs_.size(); ++env) {
          if (request.stepping.empty() || request.stepping[env] != 0) {
            start(env, request.seeds[env], reply);
          }
        }
        show(reply);
        break;
      case wire::HostCall::step:
        step(request, reply);
        break;
      case wire::HostCall::save:
        save(reply);
        break;
      case wire::HostCall::load:
        load(request);
        break;
      default:
        throw Error("a library has no evaluation function");
    }
    return reply;
  }

 private:
  void open(const wire::HostRequestT& request) {
    envs_.clear();
    library_ = &load_plugin(request.env->id);
    params_ = request.env->params;
    for (std::size_t env = 0; env < request.seeds.size(); ++env) {
      PluginInstance::Identity identity{request.first_number + static_cast<int>(env),
                                        request.seeds[env], request.folders[env],
                                        request.env->first_release};
      envs_.push_back(std::make_unique<PluginInstance>(*library_, std::move(identity), params_));
    }
  }

  /// The old one goes first, since the new one takes its number and folder.
  PluginInstance::Identity retire(std::size_t env) {
    return std::exchange(envs_[env], nullptr)->identity();
  }

  /// Tries again here, since the episode that has just ended would be lost with this process.
  void start(std::size_t env, std::uint64_t seed, wire::HostReplyT& reply) {
    const PluginInstance::Identity identity = envs_[env]->identity();
    if (envs_[env]->params() != params_) envs_[env] = nullptr;
    for (int attempt = 0; attempt < kMaxEnvFailures; ++attempt) {
      try {
        if (!envs_[env])
          envs_[env] = std::make_unique<PluginInstance>(*library_, identity, params_);
        envs_[env]->reset(seed);
        return;
      } catch (const std::exception& error) {
        reply.fault = fmt::format("it failed at the start of an episode, in instance {}: {}",
                                  identity.number, error.what());
      }
      envs_[env] = nullptr;
      seed = derive_key(seed, Purpose::episode);
    }
    throw Error(fmt::format("{} times in a row, {}", kMaxEnvFailures, reply.fault));
  }

  void step(const wire::HostRequestT& request, wire::HostReplyT& reply) {
    const std::size_t count = envs_.size();
    const std::vector<wire::SeatT>& seats = envs_.front()->seats();
    std::vector<const float*> actions(seats.size());
    reply.endings.resize(count);
    for (std::size_t env = 0; env < count; ++env) {
      const float* rows = request.actions.data();
      for (std::size_t seat = 0; seat < seats.size(); ++seat) {
        const std::size_t width = seats[seat].choices.size() + seats[seat].low.size();
        actions[seat] = rows + env * width;
        rows += count * width;
      }
      if (request.stepping[env] != 0 && !envs_[env]->step(actions))
        reply.endings[env] = host::kEnded;
    }
    tell_endings(request, reply);
    for (std::size_t env = 0; env < count; ++env) {
      if (reply.endings[env] == 0) continue;
      for (const auto& [name, value] : envs_[env]->metrics()) {
        reply.metric_envs.push_back(static_cast<int>(env));
        reply.metric_names.push_back(name);
        reply.metric_values.push_back(value);
      }
      start(env, request.seeds[env], reply);
    }
    show(reply);
  }

  void tell_endings(const wire::HostRequestT& request, wire::HostReplyT& reply) const {
    for (std::size_t seat = 0; seat < envs_.front()->seats().size(); ++seat) {
      for (std::size_t env = 0; env < envs_.size(); ++env) {
        const RollqTurn turn =
            request.stepping[env] != 0 ? envs_[env]->turns().at(seat) : RollqTurn{};
        reply.rewards.push_back(turn.reward);
        reply.flags.push_back((turn.terminated != 0 ? host::kTerminated : 0) |
                              (turn.truncated != 0 ? host::kTruncated : 0));
        if (reply.flags.back() == 0) continue;
        append_bytes(reply.final_observations, envs_[env]->views()[seat].observation_bytes);
        append_bytes(reply.final_masks, envs_[env]->views()[seat].mask);
      }
    }
  }

  void show(wire::HostReplyT& reply) const {
    const std::size_t seats = envs_.front()->seats().size();
    reply.flags.resize(seats * envs_.size());
    for (std::size_t row = 0; row < reply.flags.size(); ++row) {
      const std::size_t seat = row / envs_.size();
      const PluginInstance& env = *envs_[row % envs_.size()];
      if (env.turns().at(seat).acts != 0) reply.flags[row] |= host::kActs;
      append_bytes(reply.observations, env.views()[seat].observation_bytes);
      append_bytes(reply.masks, env.views()[seat].mask);
    }
  }

  void save(wire::HostReplyT& reply) const {
    for (const auto& env : envs_) {
      const Bytes state = env->save();
      append_bytes(reply.state, state);
      reply.state_sizes.push_back(std::ssize(state));
    }
  }

  void load(const wire::HostRequestT& request) {
    ByteView rest = request.state;
    for (std::size_t env = 0; env < envs_.size(); ++env) {
      const auto size = static_cast<std::size_t>(request.state_sizes[env]);
      envs_[env] = PluginInstance::load(*library_, retire(env), rest.first(size));
      rest = rest.subspan(size);
    }
  }

  const RollqEnv* library_ = nullptr;
  std::string params_;
  std::vector<std::unique_ptr<PluginInstance>> envs_;
};

}  // namespace

int host_plugin() {
  // So that a crash does not take the library's last words with it.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const OnWait go_on = [] {};
  PluginHost plugin;
  for (Bytes message; receive_message(kHostDescriptor, message, go_on);) {
    const auto request = decode<wire::HostRequestT>(message);
    wire::HostReplyT reply;
    try {
      reply = plugin.answer(request);
    } catch (const std::exception& error) {
      // A failure in play is treated as a crash is: another process takes over.
      if (request.call == wire::HostCall::reset || request.call == wire::HostCall::step) {
        fmt::print(stderr, "{}\n", error.what());
        return 1;
      }
      reply.error = error.what();
    }
    send_message(kHostDescriptor, encode(std::move(reply)), go_on);
  }
  return 0;
}

}  // namespace rollq
