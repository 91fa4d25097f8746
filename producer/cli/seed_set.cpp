#include "producer/cli/seed_set.h"

#include <fmt/format.h>

#include <charconv>
#include <set>
#include <sstream>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/setting_hints.h"
#include "lib/core/text.h"
#include "lib/jobfile/job_file.h"
#include "lib/run/run_folder.h"
#include "lib/study/trial_job.h"

namespace rollq {
namespace {

constexpr int kSeedsFormatVersion = 1;
constexpr std::string_view kSeedsFile = "seeds.json";
constexpr std::string_view kSeedsJobFile = "job.toml";
/// Each holds files open for as long as the command runs.
constexpr std::int64_t kMostSeeds = 100;

bool holds_seeds(const std::filesystem::path& path) {
  std::error_code unreadable;
  return !path.empty() && std::filesystem::is_regular_file(path / kSeedsFile, unreadable) &&
         !RunFolder::holds_run(path);
}

/// The folder of seeds that --resume is about; empty if there is none.
std::filesystem::path seeds_to_resume(const Options& options) {
  const std::filesystem::path target = options.target;
  std::filesystem::path folder = options.out;
  if (folder.empty()) folder = holds_seeds(target) ? target : target.parent_path();
  if (folder.empty()) folder = ".";
  // One seed's own run folder is resumed alone.
  const bool is_one_run = options.out.empty() && RunFolder::holds_run(target);
  return holds_seeds(folder) && !is_one_run ? folder : "";
}

[[noreturn]] void refuse_seeds(const std::string& text, const std::string& problem) {
  throw InputError(fmt::format("--seeds {}: {}", excerpt(text), problem));
}

std::pair<std::int64_t, std::int64_t> seed_range(const std::string& part, const std::string& text) {
  std::int64_t first = -1;
  const char* end = part.data() + part.size();
  auto read = std::from_chars(part.data(), end, first);
  std::int64_t last = first;
  if (read.ptr != end && *read.ptr == '-') read = std::from_chars(read.ptr + 1, end, last);
  if (read.ec != std::errc() || read.ptr != end || first < 0 || last < first) {
    refuse_seeds(text, "write whole numbers and rising ranges, such as 1-5 or 1,3,10-12");
  }
  if (part == text && !holds(part, '-') && first != 1) {
    refuse_seeds(text,
                 fmt::format("write 1-{0} for so many seeds, or {0}-{0} for that one", first));
  }
  return {first, last};
}

std::set<std::int64_t> parse_seeds(const std::string& text) {
  std::set<std::int64_t> seeds;
  std::istringstream parts(text);
  for (std::string part; std::getline(parts, part, ',');) {
    const auto [first, last] = seed_range(part, text);
    // One more than the most is enough to have the list refused.
    for (std::int64_t offset = 0; offset <= std::min(last - first, kMostSeeds); ++offset) {
      if (seeds.insert(first + offset).second) continue;
      refuse_seeds(text, fmt::format("it has {} twice; list each seed once", first + offset));
    }
  }
  return seeds;
}

std::set<std::int64_t> stored_seeds(const std::filesystem::path& file) {
  Json json = Json::parse(text_of(read_file(file)), nullptr, /*allow_exceptions=*/false);
  if (json.is_object() && json["format_version"] > kSeedsFormatVersion) {
    throw FormatError(fmt::format("{} is of a newer rollq: upgrade rollq here", file.string()));
  }
  const auto is_seed = [](const Json& seed) {
    return seed.is_number_unsigned() && seed.get<std::int64_t>() >= 0;
  };
  if (!json.is_object() || !json["seeds"].is_array() || json["seeds"].empty() ||
      !std::all_of(json["seeds"].begin(), json["seeds"].end(), is_seed)) {
    throw FormatError(fmt::format(
        R"({} is damaged; replace its content with the seeds of the runs, as {{"seeds": [1, 2]}})",
        file.string()));
  }
  return json["seeds"].get<std::set<std::int64_t>>();
}

void require_no_files(const std::filesystem::path& path) {
  const std::vector<std::filesystem::path> entries = entries_of(path);
  if (entries.empty()) return;
  throw InputError(
      holds_seeds(path)
          ? fmt::format("{} already holds runs; add --resume to continue them or to add seeds, or "
                        "choose another folder with --out",
                        path.string())
          : fmt::format("{} is not empty (it holds {}); choose a new or empty folder with --out",
                        path.string(), std::ranges::min(entries).filename().string()));
}

}  // namespace

bool is_about_seeds(const Options& options) {
  return !options.seeds.empty() || holds_seeds(options.target) ||
         (options.resume && !seeds_to_resume(options).empty());
}

SeedSet::SeedSet(const Options& options) : path_(options.out) {
  for (const std::string& argument : options.overrides) {
    if (parse_override(argument).items.at(0).name != "seed") continue;
    throw InputError("each run has its own seed; leave out --set seed, and use --seeds");
  }
  std::set<std::int64_t> seeds = parse_seeds(options.seeds);
  if (options.resume) {
    resume(options);
    seeds.merge(stored_seeds(path_ / kSeedsFile));
  } else if (holds_seeds(options.target)) {
    throw InputError(fmt::format("{} holds runs; add --resume to continue them, or name a job file",
                                 options.target));
  } else {
    job_ = read_job_file(options.target, options.overrides);
  }
  if (std::ssize(seeds) > kMostSeeds) {
    refuse_seeds(options.seeds, fmt::format("one folder takes at most {} seeds", kMostSeeds));
  }
  seeds_.assign(seeds.begin(), seeds.end());
}

void SeedSet::resume(const Options& options) {
  path_ = seeds_to_resume(options);
  if (path_.empty()) {
    throw InputError(
        "--resume with --seeds needs the --out folder of an earlier `rollq train --seeds`; name "
        "one, or leave out --seeds to resume a single run");
  }
  lock_.emplace(path_);
  const std::filesystem::path stored = path_ / kSeedsJobFile;
  const std::filesystem::path target = options.target;
  job_ = read_job_file(holds_seeds(target) ? target / kSeedsJobFile : target, options.overrides,
                       defaults_in(stored));
}

SeedSet::~SeedSet() {
  if (!created_ || entries_of(path_).size() > 2) return;
  std::error_code kept;
  std::filesystem::remove(path_ / kSeedsFile, kept);
  std::filesystem::remove(path_ / kSeedsJobFile, kept);
  remove_if_empty(*created_);
}

JobSettings SeedSet::job_of(std::int64_t seed) const {
  JobSettings job = job_;
  job.seed = seed;
  // Otherwise the first run would take the cores that the next ones reserve.
  job.train.cpus = std::max(job.train.cpus, 1);
  if (!job.rollout.record.empty()) job.rollout.record += fmt::format("/seed-{}", seed);
  return job;
}

std::filesystem::path SeedSet::folder_of(std::int64_t seed) const {
  return path_ / fmt::format("seed-{}", seed);
}

void SeedSet::store(const std::filesystem::path& fallback) {
  if (!lock_) {
    if (path_.empty()) path_ = fallback;
    std::vector<std::filesystem::path> made = make_missing_folders(path_);
    // Looked into only under the lock, so that of two commands that start together one is refused.
    lock_.emplace(path_);
    require_no_files(path_);
    created_ = std::move(made);
  }
  write_file(path_ / kSeedsJobFile, bytes_of(standalone_job(job_)));
  const Json record = {{"format_version", kSeedsFormatVersion}, {"seeds", seeds_}};
  write_file(path_ / kSeedsFile, bytes_of(record.dump() + "\n"));
}

}  // namespace rollq
