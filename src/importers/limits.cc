#include "importers/limits.h"

#include <fmt/core.h>

#include "base/text.h"

namespace paceline {
namespace {

std::string WithCommas(size_t number) {
  return number < 1000 ? std::to_string(number) : fmt::format("{},{:03}", WithCommas(number / 1000), number % 1000);
}

}  // namespace

void LimitsPassed::Note(std::string_view what, size_t most, std::string_view unit) {
  phrases_.insert(fmt::format("{}{}over {} {}", what, what.empty() ? "" : " ", WithCommas(most), unit));
}

void LimitsPassed::Merge(const LimitsPassed& other) { phrases_.insert(other.phrases_.begin(), other.phrases_.end()); }

std::string LimitsPassed::Describe() const {
  return fmt::format("it has {}, which {}", Join({phrases_.begin(), phrases_.end()}, " and "),
                     phrases_.size() == 1 ? "is the limit" : "are the limits");
}

}  // namespace paceline
