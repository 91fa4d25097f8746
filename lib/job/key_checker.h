// Refuses a job whose keys do not go together.
#pragma once

#include <string>
#include <vector>

#include "lib/core/settings.h"
#include "lib/job/schedule.h"

namespace rollq {

class KeyChecker {
 public:
  /// `keys` have read `source`, and both outlive it. `unstated` stands for the place of a key that
  /// was not read.
  KeyChecker(const SettingKeys& keys, const std::string& source, const char* unstated)
      : keys_(keys), source_(source), unstated_(unstated) {}

  const SettingKeys& keys() const { return keys_; }
  const std::string& source() const { return source_; }

  /// Throws InputError, naming each key with its value and where that comes from.
  [[noreturn]] void refuse(const std::vector<std::string>& names, const std::string& problem) const;

  /// Throws InputError if a schedule has an end and no horizon.
  void schedule(const std::string& key, const Schedule& schedule) const;

 private:
  const SettingKeys& keys_;
  const std::string& source_;
  const char* unstated_;
};

}  // namespace rollq
