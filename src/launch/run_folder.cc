#include "launch/run_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "control/secrets.h"
#include "host/system_calls.h"
#include "recording/format.h"

namespace paceline {

namespace fs = std::filesystem;

fs::path MakeRunFolder(const fs::path& parent) {
  std::array<char, 32> stamp{};
  const std::time_t now = std::time(nullptr);
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", std::localtime(&now));
  std::error_code error;
  fs::create_directories(parent, error);
  while (!error) {
    fs::path folder = parent / fmt::format("{}-{}", stamp.data(), RandomName(4));
    if (fs::create_directory(folder, error)) return folder;
  }
  throw Error(fmt::format("cannot make a folder in {}: {}", parent.string(), error.message()));
}

std::vector<fs::path> FilesIn(const fs::path& folder, std::initializer_list<std::string_view> extensions) {
  std::vector<fs::path> files = EntriesOf(folder);
  std::erase_if(files, [&](const fs::path& file) { return !IsOneOf(file.extension().native(), extensions); });
  return files;
}

RanksPresent ReadRanksPresent(const fs::path& folder) {
  RanksPresent present;
  for (const fs::path& path : FilesIn(folder, {kRecordingExtension})) {
    std::ifstream file(path);
    // A rank is noted before its first step.
    for (std::string line; std::getline(file, line) && !file.eof() && !line.starts_with("step");) {
      const Record record = ParseRecord(line);
      if (record.type != "note") continue;
      if (!record.Text("rank").empty()) present.ranks.insert(ToInt(record.Number("rank")));
      present.group_size = std::max(present.group_size, ToInt(record.Number("group_size")));
    }
  }
  return present;
}

}  // namespace paceline
