#include "launch/live_folders.h"

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "host/system_calls.h"
#include "launch/run_folder.h"
#include "recording/format.h"
#include "recording/writer_lock.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

// A folder's name begins with its time.
std::optional<fs::path> Newest(const std::vector<fs::path>& folders) {
  const auto newest = std::ranges::max_element(folders, {}, [](const fs::path& folder) {
    return std::pair(std::ranges::any_of(FilesIn(folder, {kRecordingExtension}), HasLiveWriter), folder.filename());
  });
  return newest == folders.end() ? std::nullopt : std::optional(*newest);
}

}  // namespace

std::optional<fs::path> FindRunningFolder() {
  std::vector<fs::path> folders;
  for (const fs::path& process : EntriesOf("/proc")) {
    if (!IsDigit(process.filename().native()[0])) continue;
    for (const fs::path& descriptor : EntriesOf(process / "fd")) {
      std::error_code ignored;
      const fs::path file = fs::read_symlink(descriptor, ignored);
      if (file.extension() == kRecordingExtension && HasLiveWriter(file)) folders.push_back(file.parent_path());
    }
  }
  return Newest(folders);
}

std::optional<fs::path> FindRunFolderIn(const fs::path& folder) {
  const auto is_bare = [](const fs::path& own) { return FilesIn(own, {kRecordingExtension}).empty(); };
  if (!is_bare(folder)) return folder;
  std::vector<fs::path> folders = EntriesOf(folder);
  std::erase_if(folders, is_bare);
  return Newest(folders);
}

}  // namespace paceline
