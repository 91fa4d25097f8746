#include "producer/cli/rescue.h"

#include <sys/stat.h>

#include "lib/core/files.h"

namespace rollq {

bool is_failure_to_write(const std::exception& error) {
  return dynamic_cast<const std::filesystem::filesystem_error*>(&error) != nullptr ||
         std::string_view(error.what()).starts_with("cannot write ");
}

void rescue(Client& client, const std::string& job, const std::string& cause,
            const std::function<void(const std::filesystem::path&)>& fetch) {
  const std::filesystem::path folder = std::filesystem::temp_directory_path() / ("rollq-" + job);
  for (;; client.pause()) {
    try {
      // Other users can look into TMPDIR.
      mkdir(folder.c_str(), S_IRWXU);
      client.patiently([&] { fetch(folder); });
      break;
    } catch (const std::exception& error) {
      if (!is_failure_to_write(error)) throw;
      remove_folder(folder);
      client.blocked(fmt::format("{}, and {}. Make room there; Ctrl-C gives its results up", cause,
                                 error.what()));
      client.throw_if_interrupted();
    }
  }
  throw Error(fmt::format("{}. Its results are in {} instead", cause, folder.string()));
}

}  // namespace rollq
