#pragma once

#include <filesystem>
#include <optional>

namespace paceline {

// The folder of the newest job that a process of this host is recording, among those that we may look at.
std::optional<std::filesystem::path> FindRunningFolder();
// The folder itself if it holds recordings; else the newest in it that does, a running one first.
std::optional<std::filesystem::path> FindRunFolderIn(const std::filesystem::path& folder);

}  // namespace paceline
