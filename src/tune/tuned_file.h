#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/tunables.h"

// tuned.json, which docs/formats.md describes.

namespace paceline {

constexpr std::string_view kTunedFileName = "tuned.json";

struct TunedFile {
  TunedSettings settings;
  double speedup = 0;                         // 0 if it is not known.
  std::map<std::string, std::string> launch;  // As DescribeLaunch gave it.
  std::map<std::string, std::string> job;     // As rank 0 noted it.
};

std::string FormatTunedFile(const TunedFile& file);
// Throws Error that names the file.
TunedFile ReadTunedFile(const std::string& path);

// What can be known of a job and its machine before it starts. It is the same on all hosts of a kind, and holds none of
// the command's words, which may be secret.
std::map<std::string, std::string> DescribeLaunch(const std::vector<std::string>& command);
// Each completes "tuned.json may no longer fit, since ...".
std::vector<std::string> FindChanges(const TunedFile& file, const std::vector<std::string>& command);

}  // namespace paceline
