#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "importers/limits.h"
#include "model/fact.h"

namespace paceline {

// One record of text, without colour, redraws or the prefixes that launchers add, and the way to report its facts.
struct Line {
  std::string_view text;
  Origin origin;
  std::optional<double> clock_seconds;  // From a container runtime's prefix.
  FactSink* sink = nullptr;
  LimitsPassed* limits = nullptr;  // An importer that drops input at a limit notes it here.

  void Emit(const FactValue& value, Basis basis = Basis::kMeasured) const { sink->Add(value, origin, basis); }
  void Emit(EventKind kind, Basis basis = Basis::kMeasured) const { Emit(Event{kind}, basis); }
  // Does nothing without a value.
  void Emit(Measure measure, std::optional<double> value, Basis basis = Basis::kMeasured) const {
    if (value) Emit(Quantity{measure, *value}, basis);
  }

  // The same line, citing only `piece` of it.
  Line Quoting(std::string_view piece) const {
    Line line = *this;
    line.origin.text = piece;
    return line;
  }
  Line ForRank(int rank) const {
    Line line = *this;
    if (rank >= 0) line.origin.scope.rank = rank;
    return line;
  }
};

// A line that outlives its buffer, for a fact that is complete only some lines later.
class KeptLine {
 public:
  KeptLine() = default;
  explicit KeptLine(const Line& line) : line_(line), text_(line.text), quote_(line.origin.text) {}

  bool empty() const { return line_.sink == nullptr; }
  Line operator*() const {
    Line line = line_.Quoting(quote_);
    line.text = text_;
    return line;
  }

 private:
  Line line_;
  std::string text_;
  std::string quote_;
};

// Indices of an importer's triggers that a line matched, in rising order.
using Triggered = std::vector<int>;

// Reads one format. It records what the text says and never judges it.
class Importer {
 public:
  virtual ~Importer() = default;

  // RE2 expressions. All importers' triggers are tried on each line in one pass, so keep them close to literals.
  virtual std::vector<std::string> Triggers() const = 0;
  // Gets each line that matched a trigger, and every line while InBlock(). Returns the name of the format that it
  // found there, or kNotMine.
  virtual std::string_view Read(const Line& line, const Triggered& triggered) = 0;
  virtual bool InBlock() const { return false; }
  // A loose format, triggered only by lines that no importer before it has understood. Inside a block, it has first
  // refusal instead.
  virtual bool IsFallback() const { return false; }
  virtual void Finish() {}
};

constexpr std::string_view kNotMine;

// An importer that needs no memory of earlier lines.
using ReadFunction = std::string_view (*)(const Line&, const Triggered&);
std::unique_ptr<Importer> MakeImporter(std::vector<std::string> triggers, ReadFunction read);
std::unique_ptr<Importer> MakeFallbackImporter(std::vector<std::string> triggers, ReadFunction read);

}  // namespace paceline
