#include "producer/cli/json_lines.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "lib/core/file_streams.h"
#include "lib/core/program.h"
#include "producer/cli/client.h"

namespace rollq {
namespace {

constexpr std::size_t kLongestRequest = std::size_t{256} << 20;
constexpr int kDeepestRequest = 16;

class InputLines {
 public:
  /// Empty at the end.
  std::optional<std::string> next(const std::function<void()>& while_idle) {
    std::size_t end = buffer_.find('\n');
    while (end == std::string::npos) {
      if (buffer_.size() > kLongestRequest) {
        throw InputError("a line of input is over the limit of 256 MiB; send fewer rows at a time");
      }
      const std::size_t searched = buffer_.size();
      if (!read_more(while_idle)) {
        if (buffer_.empty()) return std::nullopt;
        return std::exchange(buffer_, {});
      }
      end = buffer_.find('\n', searched);
    }
    std::string line = buffer_.substr(0, end);
    buffer_.erase(0, end + 1);
    return line;
  }

 private:
  bool read_more(const std::function<void()>& while_idle) {
    constexpr int kMilliseconds = 100;
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    while (poll(&input, 1, kMilliseconds) <= 0) while_idle();
    const ssize_t count = read(STDIN_FILENO, block_.data(), block_.size());
    if (count < 0) {
      throw InputError(fmt::format("cannot read standard input: {}", std::strerror(errno)));
    }
    buffer_.append(block_.data(), count);
    return count > 0;
  }

  std::string buffer_;
  std::array<char, 1 << 16> block_{};
};

Json request_in(const std::string& line) {
  // Copying a value recurses as deep as it is nested.
  const auto within_depth = [](int depth, Json::parse_event_t, const Json&) {
    if (depth <= kDeepestRequest) return true;
    throw InputError(fmt::format("this line is nested more than {} deep", kDeepestRequest));
  };
  Json request = Json::parse(line, within_depth, /*allow_exceptions=*/false);
  if (!request.is_discarded()) return request;
  throw InputError("this line is not JSON in UTF-8; NaN and Infinity are not JSON either");
}

}  // namespace

void JsonLines::add(Json line) {
  if (gathers_) {
    gathered_.push_back(std::move(line));
  } else if (!write_all(STDOUT_FILENO, bytes_of(json_text(line) + "\n"))) {
    if (errno == EPIPE) throw Interrupted("its output was closed");
    throw Error(fmt::format("cannot write to standard output: {}", std::strerror(errno)));
  }
}

Output answer_lines(const Options& options, const std::function<Json(const Json&)>& answer,
                    const std::function<void()>& while_idle) {
  Output output;
  JsonLines answers(options);
  const auto refusal = [&](const Error& error, int status) -> Json {
    output.status = status;
    return {{"error", error.what()}, {"exit_status", status}};
  };
  const auto reply_to = [&](const std::string& line) {
    try {
      return answer(request_in(line));
    } catch (const InputError& error) {
      return refusal(error, kExitBadInput);
    } catch (const UnavailableError& error) {
      return refusal(error, kExitUnavailable);
    } catch (const Error& error) {
      return refusal(error, kExitFailed);
    }
  };
  InputLines input;
  while (const std::optional<std::string> line = input.next(while_idle)) {
    if (line->find_first_not_of(" \t\r") != std::string::npos) answers.add(reply_to(*line));
  }
  output.data["answers"] = answers.take();
  return output;
}

}  // namespace rollq
