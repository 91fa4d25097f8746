// Many programs over one connection: a `rollq run --detach` for each would mostly be starting up.
#include "lib/command/dispatcher.h"
#include "lib/core/text.h"
#include "producer/cli/client.h"
#include "producer/cli/json_lines.h"
#include "producer/cli/script_commands.h"

namespace rollq {
namespace {

std::vector<std::string> words_in(const Json& request) {
  const auto is_argument = [](const Json& word) {
    return word.is_string() && !holds(word.get_ref<const std::string&>(), '\0');
  };
  if (request.is_array() && std::ranges::all_of(request, is_argument)) return request;
  throw InputError(
      R"(write the words after `rollq run` as a list of texts without NUL, such as ["--cpus", )"
      R"("2", "--", "./sim"])");
}

}  // namespace

Output submit_command(const Options& options, const RunParser& parse) {
  RemoteClient remote(options, Patience::endless);
  Client& client = remote.client;
  Launcher launcher(client.broker());
  const auto submit_one = [&](const Json& request) -> Json {
    const CommandSettings settings = settings_from(parse(words_in(request)));
    const std::string job = new_job_id();
    const wire::CommandT command = store_command(client, job, settings, files_of(settings, {}));
    client.patiently([&] {
      History history(client.broker(), command);
      launcher.launch(command, history);
    });
    return {{"job", job}};
  };
  return answer_lines(options, submit_one, [&] { client.throw_if_interrupted(); });
}

}  // namespace rollq
