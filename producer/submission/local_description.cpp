#include "producer/submission/local_description.h"

#include <unistd.h>

#include "lib/core/duration.h"
#include "lib/core/log.h"
#include "lib/env/environment.h"
#include "lib/env/registry.h"
#include "lib/hosted/env_source.h"

namespace rollq {

Pulse note_of_waiting(const std::string& name) {
  static constexpr auto kQuiet = std::chrono::seconds(5);
  return [name, start = Clock::now(), next = Clock::now() + kQuiet](bool) mutable {
    if (Clock::now() < next) return;
    next = isatty(STDIN_FILENO) == 1 ? Time::max() : Clock::now() + 2 * kQuiet;
    say("still trying {} after {}; Ctrl-C stops it", name, format_duration(seconds_since(start)));
  };
}

EnvSpec describe_env_here(JobSettings settings) {
  EnvSpec spec;
  if (is_hosted(settings.env)) {
    if (!settings.env.source) {
      attach_source(settings.env, settings.evaluation.env,
                    seal_source(settings.env, settings.evaluation.env));
    }
    const auto env = environment_of(settings.evaluation.env, kPastSchedules);
    Pulse note = note_of_waiting(env->id);
    spec = EnvFactory().describe(
        *env, static_cast<std::uint64_t>(settings.seed),
        {[&](const wire::BlobRefT&) { return settings.env.source->sealed; }, std::ref(note)});
  } else {
    spec = env_spec(settings.env);
  }
  for (Seat& seat : spec.seats) seat = seat.with_spaces_declared();
  return spec;
}

}  // namespace rollq
