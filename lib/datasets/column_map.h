// Which of a log's columns hold which part of a step.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "lib/job/data_settings.h"

namespace rollq::logs {

enum class Part : std::uint8_t {
  mask,
  next_mask,
  next_observation,
  observation,
  action,
  reward,
  terminated,
  truncated,
  episode,
  step,
  agent,
  probability,
  log_probability,
};
constexpr std::size_t kParts = 13;

/// The writer's column for actions as the policy drew them.
constexpr std::string_view kDrawnActions = "drawn_actions";

class ColumnMap {
 public:
  /// How the columns of a part belong together.
  enum class Form : std::uint8_t {
    /// One column, or those that the job lists.
    listed,
    /// Such as obs_0, obs_1.
    numbered,
    /// Such as obs.x, obs.y.
    members,
  };

  ColumnMap() = default;
  ColumnMap(std::vector<std::string> names, const DataSettings& settings);

  const std::vector<std::string>& names() const { return names_; }

  /// Indices among the names; empty if the log lacks the part.
  const std::vector<std::size_t>& of(Part part) const {
    return columns_[static_cast<std::size_t>(part)];
  }
  bool has(Part part) const { return !of(part).empty(); }

  Form form_of(Part part) const { return forms_[static_cast<std::size_t>(part)]; }
  /// The depth of the names of members: how many steps of their names lead to the object that holds
  /// them.
  std::size_t depth_of(Part part) const { return depths_[static_cast<std::size_t>(part)]; }

  /// Whether any column says where an episode ends.
  bool has_ends() const {
    return has(Part::episode) || has(Part::terminated) || has(Part::truncated) || has(Part::step);
  }

  /// For a message: its column's name, or its first and last.
  std::string name_of(Part part) const;

  /// Why steps cannot be read from these columns; empty if they can.
  const std::string& problem() const { return problem_; }
  int parts_found() const;

  /// For a message: the columns that no part took, but for those that logs usually have to spare.
  std::string unread() const;

  /// In words, what the lines of one file must agree on.
  std::string layout() const;

  /// Part::terminated is a flag that a time limit sets too.
  bool has_done_flag() const { return has_done_flag_; }
  bool has_drawn_actions() const { return has_drawn_actions_; }
  /// It has columns that only RLlib writes.
  bool is_rllibs() const { return is_rllibs_; }

 private:
  std::vector<std::size_t> named(const std::string& name);
  std::vector<std::size_t> starting_with(const std::string& start) const;
  std::vector<std::size_t> numbered(const std::string& stem) const;
  void take(std::size_t part, const std::vector<std::size_t>& found, Form form = Form::listed);
  void take_stated(std::size_t part, const DataColumns::Names& stated);
  void take_usual(std::size_t part, const std::string& name);
  void take_members(std::size_t part, const std::string& name);
  void note_lack(const std::string& what, std::string_view key);

  std::vector<std::string> names_;
  /// In lower case, with _ for spaces; empty once a part has taken it.
  std::vector<std::string> plain_;
  std::array<std::vector<std::size_t>, kParts> columns_;
  std::array<Form, kParts> forms_{};
  std::array<std::size_t, kParts> depths_{};
  std::string problem_;
  bool has_done_flag_ = false;
  bool has_drawn_actions_ = false;
  bool is_rllibs_ = false;
};

}  // namespace rollq::logs
