#include "importers/progress/labelled_numbers.h"

#include <array>
#include <cmath>
#include <unordered_map>

#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

// Words are told apart by their first twelve letters, five bits each.
uint64_t Pack(std::string_view word) {
  uint64_t packed = 0;
  for (const char c : word.substr(0, 12)) packed = packed << 5 | (c & 31);
  return packed;
}

std::unordered_map<uint64_t, uint32_t> MakeDictionary() {
  const std::initializer_list<std::pair<uint32_t, std::string_view>> entries = {
      {kMeansStep, "step iter iteration it ite itr batch minibatch microbatch update updates"},
      {kMeansSteps, "steps iters iterations batches"},
      {kMeansCost, "cost"},
      {kMeansEpoch, "epoch ep"},
      {kMeansTime, "time timer dt t took duration latency ms s sec secs seconds msec in"},
      {kMeansTime | kMeansStep, "steptime itertime batchtime"},
      {kMeansSeconds, "s sec secs second seconds"},
      {kMeansMilliseconds, "ms msec"},
      {kMeansData, "data load loading loader dataloader dataload dataloading datatime io reader fetch"},
      {kMeansForward, "forward fwd fw"},
      {kMeansBackward, "backward bwd backprop"},
      {kMeansCompute, "compute computation net"},
      {kMeansCommunication, "comm comms communication allreduce reduce sync barrier nccl"},
      {kMeansWait, "wait waiting"},
      {kMeansOptimizer, "optimizer optim opt"},
      {kMeansGlobal, "global num"},
      {kMeansElapsed, "elapsed wall walltime timestamp ts"},
      {kMeansTotal, "total"},
      {kMeansThroughput, "throughput speed ips fps"},
      {kMeansSamples, "samples sample images image imgs img examples ex seq seqs sequences frames"},
      {kMeansPer, "per"},
      {kMeansRank, "rank"},
      {kMeansLoss, "loss"},
      {kMeansEvaluation,
       "val valid validation eval evaluation evaluating test testing inference inferring predicting generating "
       "denoising"},
      {kMeansSomethingElse,
       "eta remaining remain left timeout limit max warmup size every interval save checkpoint lr local start"},
      {kMeansCheckpoint,
       "checkpoint checkpoints checkpointing ckpt save saved saving snapshot loaded resume resumed resuming restored "
       "restoring"},
      {kMeansTraining, "train training"},
      {kMeansEta, "eta remaining remain left"},
      {kMeansFiller, "avg average mean idx index id no pass"},
  };
  std::unordered_map<uint64_t, uint32_t> dictionary;
  for (const auto& [meaning, words] : entries) {
    for (const std::string_view word : Words(words)) dictionary[Pack(word)] |= meaning;
  }
  return dictionary;
}

size_t LetterCount(std::string_view text) {
  size_t count = 0;
  while (count < text.size() && IsLetter(text[count])) ++count;
  return count;
}

// A unit follows its number directly, or after a space if it cannot be the label of the next number.
std::string_view TakeUnit(std::string_view& text) {
  if (text.starts_with('%')) return text.substr(0, 1);
  const bool spaced = text.starts_with(' ');
  const std::string_view rest = text.substr(spaced ? 1 : 0);
  size_t length = LetterCount(rest);
  const bool is_rate = length > 0 && rest.substr(length).starts_with('/') && LetterCount(rest.substr(length + 1)) > 0;
  if (is_rate) length += 1 + LetterCount(rest.substr(length + 1));
  const std::string_view unit = rest.substr(0, length);
  if (spaced && unit.empty()) return {};
  if (spaced) {
    const std::string_view after = Trim(rest.substr(length));
    const bool labels_next = StartsWithAny(after, {"=", ":", "_"}) || (is_rate && !after.empty() && IsDigit(after[0]));
    if (labels_next ||
        (!is_rate && !((MeaningOf(unit) & (kMeansSeconds | kMeansMilliseconds)) || unit.starts_with("min")))) {
      return {};
    }
  }
  text = rest.substr(length);
  return unit;
}

}  // namespace

uint32_t MeaningOf(std::string_view word) {
  static const std::unordered_map<uint64_t, uint32_t> dictionary = MakeDictionary();
  const auto found = dictionary.find(Pack(word));
  return found == dictionary.end() ? 0 : found->second;
}

bool LabelledNumbers::Next(LabelledNumber& number) {
  std::array<uint32_t, 4> words{};  // Latest first.
  while (!text_.empty()) {
    const char c = text_[0];
    if (IsLetter(c)) {
      const size_t length = LetterCount(text_);
      const uint32_t meaning = MeaningOf(text_.substr(0, length));
      if (meaning != kMeansFiller) words = {meaning, words[0], words[1], words[2]};
      seen_ |= meaning;
      text_.remove_prefix(length);
      if (text_.starts_with("'s ")) text_.remove_prefix(2);  // No seconds.
    } else if (IsDigit(c)) {
      static constexpr LabelledNumber kBlank{};  // A temporary would be read back while it is still being written.
      number = kBlank;
      number.label = words[0] | words[1] | words[2] | words[3];
      number.last_word = words[0];
      if (ReadNumber(number)) return true;
      words = {};
    } else {
      if (c == ',' || c == '|' || c == ';' || c == ']') words = {};
      if (c == '/') words = {kMeansPer, words[0], words[1], words[2]};
      text_.remove_prefix(1);
    }
  }
  return false;
}

bool LabelledNumbers::ReadNumber(LabelledNumber& number) {
  const std::string_view start = text_;
  const std::optional<double> value = TakeNumber(text_);
  const bool is_clock = text_.size() > 1 && text_[0] == ':' && IsDigit(text_[1]);
  if (!value || is_clock) {
    const std::string_view token = start.substr(0, start.find_first_not_of("0123456789:."));
    text_ = start.substr(token.size());
    const std::optional<double> seconds =
        (number.label & (kMeansElapsed | kMeansEta)) ? ParseSeconds(token) : std::nullopt;
    number.value = seconds.value_or(0);
    if (number.label & kMeansEta) number.unit = "s";
    return seconds.has_value();
  }
  if (start.size() - text_.size() == 4 && text_.size() > 4 && (text_[0] == '-' || text_[0] == '/') &&
      IsDigit(text_[1]) && text_[3] == text_[0] && IsDigit(text_[4])) {  // A date.
    text_ = start.substr(std::min(start.size(), start.find_first_not_of("0123456789-/")));
    return false;
  }
  number.value = *value;
  const std::string_view digits = start.substr(0, start.size() - text_.size());
  const size_t point = digits.find('.');
  number.is_whole = point == std::string_view::npos;
  constexpr std::array kRoundings = {0.5, 0.05, 0.005, 0.0005, 0.0};
  number.rounding = kRoundings[number.is_whole ? 0 : std::min(digits.size() - point - 1, kRoundings.size() - 1)];
  if (StartsWithAny(text_, {"/", " / ", " of "})) {
    std::string_view rest = text_.substr(text_.find_first_of("/f") + 1);
    if ((number.total = TakeNumber(rest))) text_ = rest;
  }
  number.closes_bracket = text_.starts_with(']');
  number.unit = TakeUnit(text_);
  if (text_.starts_with(" (")) {
    std::string_view rest = text_.substr(2);
    const std::optional<double> mean = TakeNumber(rest);
    TakeUnit(rest);
    if (mean && rest.starts_with(')')) {
      number.mean = mean;
      text_ = rest;
    }
  }
  return true;
}

}  // namespace paceline
