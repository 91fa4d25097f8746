#include "lib/study/search.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "lib/study/tpe.h"

namespace rollq {
namespace {

struct NamedSearch {
  std::string_view name;
  Search search;
};

constexpr std::array kSearches = {
    NamedSearch{"tpe", tpe_search},
    NamedSearch{"random", random_search},
    NamedSearch{"grid", grid_search},
};

}  // namespace

Point random_search(const SearchQuestion& question) {
  RandomStream random = question.random();
  return canonical(question.space, random_point(question.space, random));
}

Point grid_search(const SearchQuestion& question) {
  return grid_point(question.space, question.trial);
}

std::vector<std::string> search_names() {
  std::vector<std::string> names;
  names.reserve(kSearches.size());
  for (const NamedSearch& entry : kSearches) names.emplace_back(entry.name);
  return names;
}

Search search_named(const std::string& name) {
  const auto found = std::ranges::find(kSearches, name, &NamedSearch::name);
  if (found == kSearches.end()) throw std::out_of_range("no search is named " + name);
  return found->search;
}

}  // namespace rollq
