#include "base/interning.h"

#include <mutex>
#include <string>
#include <unordered_set>

namespace paceline {

std::string_view Intern(std::string_view text) {
  static std::mutex mutex;
  static std::unordered_set<std::string> texts;
  const std::lock_guard lock(mutex);
  return *texts.emplace(text).first;
}

}  // namespace paceline
