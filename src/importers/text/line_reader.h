#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "importers/importer.h"
#include "importers/text/envelope.h"
#include "importers/text/prefixes.h"

namespace paceline {

// Turns chunks cut anywhere into clean records. A line holds several when it has redraws, escaped newlines or NCCL
// messages that ran together; they share its number, and each is an unbroken piece of it, less colour.
class LineReader {
 public:
  LineReader(FactSink& sink, LimitsPassed& limits, std::function<void(const Line&)> on_record);

  void Add(std::string_view chunk);
  void Finish();
  // Its own, apart from those that importers note through its lines, perhaps on another thread.
  const LimitsPassed& limits() const { return limits_; }

 private:
  void ReadSavedLine(std::string_view text);
  void ReadLine(std::string_view text);
  void ReadRedraw(std::string_view text);
  void ReadRecord(std::string_view text);
  std::string_view RemoveEscapes(std::string_view text);

  std::function<void(const Line&)> on_record_;
  PrefixStripper prefixes_;
  Line line_;
  LimitsPassed limits_;
  bool line_has_record_ = false;
  std::string unfinished_;
  std::string cleaned_;
  Envelope envelope_;  // Of the current line, or with the parts of a line so far.
};

}  // namespace paceline
