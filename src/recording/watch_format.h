#pragma once

#include <string_view>

#include "model/watch.h"
#include "recording/format.h"

// The watchdog's file in a recording's folder, in the lines of format.h. docs/formats.md describes its records.

namespace paceline {

constexpr std::string_view kWatchMagic = "paceline-watch";
constexpr std::string_view kWatchExtension = ".watch";
constexpr int kWatchVersion = 1;

// Keeps the snapshot that says most: a stall that did not end, or else the one from when the command ended.
class WatchReader {
 public:
  struct Limit {
    size_t most;
    std::string_view unit;
  };

  // Returns the limit that the record goes past, if any. Its whole snapshot is then left out, since a rank or a call
  // that is missing would be blamed for the hang.
  std::optional<Limit> Add(const Record& record, const Source& source);
  // It has no ranks if there is no such snapshot.
  const Watch& watch() const { return watch_; }

 private:
  std::optional<Limit> LimitPassedBy(const Record& record) const;
  void AddToRank(const Record& record, const Source& source, RankState& rank);

  Watch watch_;
  std::optional<Watch> next_;  // Until its last line has come.
  std::string host_;
  std::vector<double> orders_;  // Of the calls of the rank being read, among all calls of its process.
};

}  // namespace paceline
