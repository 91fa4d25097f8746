#include "learner/study_data.h"

#include "lib/core/text.h"

namespace rollq {

std::filesystem::path StudyData::folder_for(const wire::JobT& job) {
  if (!is_word(job.data_owner)) return {};
  if (!folder_) folder_.emplace();
  readers_[job.data_owner].insert(job.id);
  return folder_->path() / job.data_owner;
}

void StudyData::tidy(const std::map<std::string, JobEntry>& jobs,
                     const std::function<bool(const std::string&)>& running) {
  for (auto next = readers_.begin(); next != readers_.end();) {
    const auto entry = next++;
    auto& [study, trials] = *entry;
    std::erase_if(trials, std::not_fn(running));
    const auto found = jobs.find(study);
    if (!trials.empty() || (found != jobs.end() && !has_ended(found->second.status))) continue;
    remove_folder(folder_->path() / study);
    readers_.erase(entry);
  }
}

}  // namespace rollq
