#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace paceline {

// Makes a new folder under `parent`, named for the time, so that no earlier recording is touched.
std::filesystem::path MakeRunFolder(const std::filesystem::path& parent);

std::vector<std::filesystem::path> FilesIn(const std::filesystem::path& folder,
                                           std::initializer_list<std::string_view> extensions);

struct RanksPresent {
  std::set<int> ranks;  // Of those that joined a group.
  int group_size = 0;

  bool IsComplete() const { return std::ssize(ranks) >= group_size; }
};
RanksPresent ReadRanksPresent(const std::filesystem::path& folder);

}  // namespace paceline
