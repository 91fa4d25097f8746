#include "lib/datasets/python_child.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/text.h"
#include "lib/hosted/python_files.h"

namespace rollq {

std::span<const PythonFile> rollq_datasets_files();

namespace logs {
namespace {

/// The folder takes the place of the current one, whose files must not stand in for packages.
constexpr const char* kStartServer =
    "import sys; sys.path[0] = sys.argv[1]; from rollq_datasets.server import serve; serve()";
constexpr std::size_t kLongestChildMessage = 2000;

/// Those of a message's JSON and of its payload.
using MessageSizes = std::array<std::uint64_t, 2>;

std::span<std::uint8_t> bytes_in(MessageSizes& sizes) {
  return {reinterpret_cast<std::uint8_t*>(sizes.data()), sizeof sizes};
}

}  // namespace

void PythonChild::start() {
  const auto python = find_program("python3", {});
  if (!python) {
    throw InputError(fmt::format(
        "{}: this format needs Python, and there is no python3 on PATH; install it, or use JSON",
        subject_));
  }
  const std::filesystem::path folder = folder_.emplace().path();
  for (const PythonFile& file : rollq_datasets_files()) {
    std::filesystem::create_directories((folder / file.path).parent_path());
    OutputFile(folder / file.path).write(bytes_of(file.text));
  }
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error(fmt::format("cannot start python3: {}", std::strerror(errno)));
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  process_.emplace(Command{.arguments = {*python, "-c", kStartServer, folder},
                           .output = folder / "output",
                           .link = theirs.get(),
                           .default_variables = {"OMP_NUM_THREADS=1",
                                                 // Arrow's own keeps what it has freed.
                                                 "ARROW_DEFAULT_MEMORY_POOL=system"}});
}

void PythonChild::send(const nlohmann::json& request, ByteView payload) {
  if (!process_) start();
  const std::string text = request.dump();
  MessageSizes sizes{text.size(), payload.size()};
  for (const ByteView part : {ByteView(bytes_in(sizes)), bytes_of(text), payload}) {
    if (!write_all(socket_.get(), part)) report_death();
  }
}

nlohmann::json PythonChild::receive() {
  MessageSizes sizes{};
  read_exactly(bytes_in(sizes));
  Bytes text(sizes[0]);
  read_exactly(text);
  payload_.resize(sizes[1]);
  read_exactly(payload_);
  nlohmann::json reply = nlohmann::json::parse(text);
  const auto said = [&](const char* key) {
    return printable(shortened(reply.at(key).get<std::string>(), kLongestChildMessage));
  };
  if (reply.contains("error")) {
    throw InputError(fmt::format("{}{}: {}", subject_, said("place"), said("error")));
  }
  if (!reply.contains("missing")) return reply;
  throw InputError(fmt::format(
      "{0}: this format needs the Python package {1}; install it with `{2} -m pip install {1}`, or "
      "put a python3 that has it first on PATH",
      subject_, said("missing"), shell_quoted(said("python"))));
}

void PythonChild::read_exactly(std::span<std::uint8_t> room) {
  while (!room.empty()) {
    const ssize_t count = read(socket_.get(), room.data(), room.size());
    if (count == 0 || (count < 0 && errno != EINTR)) report_death();
    if (count > 0) room = room.subspan(static_cast<std::size_t>(count));
  }
}

void PythonChild::report_death() {
  const std::optional<int> ending = process_->wait_until(Clock::now() + std::chrono::seconds(5));
  const Bytes output = read_file(folder_->path() / "output");
  const ByteView last = ByteView(output).last(std::min(output.size(), kLongestChildMessage));
  throw Error(fmt::format("{}: python3 {}{}{}", subject_,
                          ending ? describe_ending(*ending) : "stopped answering",
                          last.empty() ? "" : ", and wrote:\n", printable(text_of(last), true)));
}

}  // namespace logs
}  // namespace rollq
