#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace paceline {

// What a word can mean in the name of a figure. A word may have several meanings.
enum Meaning : uint32_t {
  kMeansStep = 1 << 0,
  kMeansEpoch = 1 << 1,
  kMeansTime = 1 << 2,
  kMeansMilliseconds = 1 << 3,
  kMeansData = 1 << 4,
  kMeansForward = 1 << 5,
  kMeansBackward = 1 << 6,
  kMeansCompute = 1 << 7,
  kMeansCommunication = 1 << 8,
  kMeansOptimizer = 1 << 9,
  kMeansGlobal = 1 << 10,
  kMeansElapsed = 1 << 11,
  kMeansTotal = 1 << 12,
  kMeansThroughput = 1 << 13,
  kMeansSamples = 1 << 14,
  kMeansPer = 1 << 15,
  kMeansRank = 1 << 16,
  kMeansLoss = 1 << 17,
  kMeansEvaluation = 1 << 18,
  kMeansSomethingElse = 1 << 19,  // `eta`, `max`, `warmup`: the figure is no measurement of this step.
  kMeansFiller = 1 << 20,         // `avg`, `idx`: it leaves the meaning to the word before.
  kMeansWait = 1 << 21,
  kMeansSeconds = 1 << 22,
  kMeansCheckpoint = 1 << 23,
  kMeansTraining = 1 << 24,
  kMeansEta = 1 << 25,
  kMeansCost = 1 << 26,   // A time only with a unit or a word for what took it; otherwise a loss.
  kMeansSteps = 1 << 27,  // A counter only before a total; otherwise a setting.
};

uint32_t MeaningOf(std::string_view word);

// A number in free text, such as `data time: 12 ms (14 ms)` or `"cur_iter": "10/500"`.
struct LabelledNumber {
  uint32_t label = 0;      // The meanings of the last few words before it,
  uint32_t last_word = 0;  // and of the very last.
  double value = 0;
  bool is_whole = false;
  double rounding = 0;          // Half of its last digit.
  std::optional<double> total;  // After a slash.
  std::optional<double> mean;   // In brackets.
  std::string_view unit;        // `ms`, `img/s`.
  bool closes_bracket = false;
};

// Walks through the numbers of a line.
class LabelledNumbers {
 public:
  explicit LabelledNumbers(std::string_view text) : text_(text) {}

  bool Next(LabelledNumber& number);
  // The meanings of all words passed so far.
  uint32_t seen() const { return seen_; }

 private:
  bool ReadNumber(LabelledNumber& number);

  std::string_view text_;
  uint32_t seen_ = 0;
};

}  // namespace paceline
