// Logs from users' files, in the formats of docs/logs.md. Bad input throws InputError that names
// file, line and column. A long read says how far it is.
#pragma once

#include <string>
#include <string_view>

#include "lib/datasets/logged_data.h"
#include "lib/job/data_settings.h"

namespace rollq {

/// A file, folder or glob; `settings` say how to read it. With `seat`, the log gets that seat's
/// spaces, and is refused if it does not fit them. It is `masked` only if it has masks.
Log read_log(const std::string& path, const DataSettings& settings, const Seat* seat = nullptr);

/// data.train, and data.test if there is one. `known` is as `seat` above, and `key` is what
/// messages call data.train.
JobData read_data(const DataSettings& settings, const Seat* known = nullptr,
                  std::string_view key = "data.train");

/// Says each of the log's notes.
void say_notes(const Log& log);

}  // namespace rollq
