// A study's records as text: a line with the format's version, then one JSON object a line.
#pragma once

#include "lib/study/study.h"

namespace rollq {

constexpr int kJournalVersion = 1;

/// Each ends in a line feed.
std::string journal_header();
std::string journal_line(const Record& record);

/// Without a last record that was only half written.
std::string_view whole_records(std::string_view journal);

/// The job that it was last written under; empty if none.
std::string last_job_in(std::string_view journal);

/// Gives `study` each whole record. Throws FormatError, naming `source` and the line, if the
/// journal is damaged, of another study or newer than this build.
void replay_journal(std::string_view journal, const std::string& source, Study& study);

}  // namespace rollq
