// Commands that talk with another program, one JSON value a line.
#pragma once

#include <functional>

#include "producer/cli/commands.h"

namespace rollq {

/// Lines that are printed as they come or, with --json, gathered into a list.
class JsonLines {
 public:
  explicit JsonLines(const Options& options) : gathers_(options.json) {}

  /// Throws Interrupted if the output was closed.
  void add(Json line);

  Json take() { return std::move(gathered_); }

 private:
  bool gathers_;
  Json gathered_ = Json::array();
};

/// Answers each line of standard input until that ends. A request that fails gets `error` and
/// `exit_status`, and the last such status is the command's. `while_idle` may throw.
Output answer_lines(
    const Options& options, const std::function<Json(const Json&)>& answer,
    const std::function<void()>& while_idle = [] {});

}  // namespace rollq
