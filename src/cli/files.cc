#include "cli/files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/text.h"
#include "control/secrets.h"
#include "host/host_facts.h"

namespace paceline {

namespace fs = std::filesystem;

void CheckReplaceable(const fs::path& file, std::string_view start, std::string_view kind) {
  std::error_code ignored;
  if (fs::is_other(file, ignored)) return;
  if (fs::is_directory(file, ignored)) throw Error(fmt::format("cannot write {}: it is a folder", file.string()));
  if (access(file.has_parent_path() ? file.parent_path().c_str() : ".", W_OK) != 0)
    throw Error(fmt::format("cannot write {}: {}", file.string(), std::strerror(errno)));
  if (const std::string head = ReadSmallFile(file); !head.empty() && !Lower(head).starts_with(start))
    throw Error(fmt::format("{} is there already, and is not {}. Choose another name.", file.string(), kind));
}

void WriteFile(const fs::path& file, std::string_view text) {
  std::error_code error;
  const bool is_in_place = fs::is_other(file, error) || fs::is_symlink(file, error);
  const fs::path draft = is_in_place ? file : file.parent_path() / (".paceline-" + RandomName(8));
  std::ofstream stream(draft, std::ios::binary);
  (stream << text).flush();
  error.assign(stream ? 0 : errno, std::generic_category());
  if (!error && !is_in_place) fs::rename(draft, file, error);
  if (!error) return;
  if (std::error_code ignored; !is_in_place) fs::remove(draft, ignored);
  throw Error(fmt::format("cannot write {}: {}", file.string(), error.message()));
}

}  // namespace paceline
