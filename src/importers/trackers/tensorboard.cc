// TensorBoard's events. A record is a length, its checksum, an Event and its checksum.

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.h"
#include "base/units.h"
#include "importers/trackers/records.h"
#include "importers/trackers/tracked_run.h"
#include "importers/trackers/trackers.h"

namespace paceline {
namespace {

constexpr size_t kHeaderBytes = 12;
constexpr size_t kMostTags = 256;  // And as many again that name a loss.
constexpr size_t kLongestTagBytes = 200;
// A count that rises by 1 may be of steps or of epochs. Past these, it is of steps.
constexpr double kMostEpochs = 1000;
constexpr double kShortestEpochSeconds = 1;

// The numbers of the fields that are read, by message.
constexpr uint32_t kEventTime = 1, kEventStep = 2, kEventSummary = 5;
constexpr uint32_t kValueTag = 1, kValueNumber = 2, kValueTensor = 8, kValueMetadata = 9;
constexpr uint32_t kTensorContent = 4, kTensorFloats = 5, kTensorText = 8;

bool HasChecksum(std::string_view bytes, uint32_t stored) {
  // ISA-L does not write through the pointer.
  auto* const data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  const uint32_t crc = ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U);
  return !kTestsChecksums || std::rotr(crc, 15) + 0xa282ead8U == stored;
}

struct Tag {
  CountHistory history;
  bool is_of_evaluation = false;
  bool is_loss = false;
};

class EventReader {
 public:
  EventReader(FactSink& sink, LimitsPassed& limits) : run_(sink, limits), limits_(limits) {}

  void Read(std::string_view event) {
    std::string_view summary;
    seconds_ = step_ = 0;
    ForEachField(event, [&](const ProtoField& field) {
      if (field.tag == kEventTime) seconds_ = field.real;
      if (field.tag == kEventStep) step_ = static_cast<double>(field.integer);
      if (field.tag == kEventSummary) summary = field.bytes;
    });
    ForEachField(summary, [&](const ProtoField& value) { ReadValue(value.bytes); });
  }

  // False if nothing is timed.
  bool Finish() {
    const auto main = std::ranges::max_element(tags_, {}, [](const auto& entry) {
      const Tag& tag = entry.second;
      return std::tuple(!tag.is_of_evaluation && tag.history.rises() > 0, tag.history.rises(), tag.is_loss);
    });
    if (main == tags_.end()) return false;
    const CountHistory& history = main->second.history;
    bool is_timed = false;
    if (CountsEpochs(main->first, main->second)) {
      is_timed = run_.EmitEpochs(kTensorBoard, main->first, history);
    } else if (!main->second.is_of_evaluation && CountsSteps(main->first, history)) {
      is_timed = run_.EmitSteps(kTensorBoard, main->first, history,
                                has_step_trainer_ ? StepUnit::kUpdate : StepUnit::kUnknown);
    }
    return run_.EmitClosing(history.points().empty() ? 0 : history.points().back().count) || is_timed;
  }

 private:
  void ReadValue(std::string_view value) {
    std::string_view tag;
    std::string_view tensor;
    std::optional<double> number;
    ForEachField(value, [&](const ProtoField& field) {
      if (field.tag == kValueTag) tag = field.bytes;
      if (field.tag == kValueNumber && field.is_real) number = field.real;
      if (field.tag == kValueTensor) tensor = field.bytes;
    });
    if (tag == "_hparams_/session_start_info") return ReadHyperparameters(FieldOf(value, kValueMetadata).bytes);
    if (tag.ends_with("/text_summary"))
      return ReadText(Before(tag, "/text_summary"), FieldOf(tensor, kTensorText).bytes);
    ForEachField(tensor, [&](const ProtoField& field) {
      if ((field.tag == kTensorContent || field.tag == kTensorFloats) && field.bytes.size() == sizeof(float))
        number = LittleEndianAt<float>(field.bytes, 0);
    });
    if (number && tag.size() <= kLongestTagBytes) AddScalar(tag, *number);
  }

  // Megatron writes each argument as a text, and the Hugging Face Trainer all of them as JSON.
  void ReadText(std::string_view name, std::string_view text) {
    if (IsOneOf(name, {"args", "model_config"})) return run_.AddOptions("", text);
    if (step_ == 0 || tags_.empty()) run_.AddOption(name, text);  // Later texts are samples of the model's output.
  }

  // Below the plugin's data, its content and the session's start lies a map of names to numbers, texts and switches.
  void ReadHyperparameters(std::string_view metadata) {
    ForEachField(FieldOf(FieldOf(FieldOf(metadata, 1).bytes, 2).bytes, 3).bytes, [&](const ProtoField& entry) {
      if (entry.tag != 1) return;
      const std::string_view name = FieldOf(entry.bytes, 1).bytes;
      ForEachField(FieldOf(entry.bytes, 2).bytes, [&](const ProtoField& value) {
        if (value.tag == 2) run_.AddOption(name, fmt::format("{}", value.real));
        if (value.tag == 3) run_.AddOption(name, value.bytes);
        if (value.tag == 4) run_.AddOption(name, value.integer != 0 ? "true" : "false");
      });
    });
  }

  void AddScalar(std::string_view name, double value) {
    run_.NoteMetric(name, value);
    auto tag = tags_.find(name);
    if (tag == tags_.end()) {
      // Megatron and DeepSpeed also log against the samples or tokens so far.
      if (ContainsAny(name, {" vs ", "_vs_samples", "_vs_tokens", "/Samples/"})) return;
      has_step_trainer_ |= ShowsStepTrainer(name);
      const bool is_loss = Contains(Lower(name), "loss");
      if (tags_.size() >= (is_loss ? 2 : 1) * kMostTags) {
        if (is_loss) limits_.Note("", 2 * kMostTags, "tags");
        return;
      }
      tag = tags_.emplace(ToUtf8(name), Tag{.is_of_evaluation = IsOfEvaluation(name), .is_loss = is_loss}).first;
    }
    tag->second.history.Add(step_, seconds_);
  }

  // The most often that any figure of validation was logged.
  double EvaluationRises() const {
    double rises = 0;
    for (const auto& [name, tag] : tags_) {
      if (tag.is_of_evaluation || name.starts_with("metrics/mAP")) rises = std::max(rises, tag.history.rises());
    }
    return rises;
  }

  bool CountsEpochs(std::string_view name, const Tag& main) const {
    const CountHistory& history = main.history;
    if (has_step_trainer_ || history.stride() != 1 || NamesSteps(name)) return false;
    return Contains(Lower(name), "epoch") || (!main.is_of_evaluation && EvaluationRises() >= 0.9 * history.rises());
  }

  bool CountsSteps(std::string_view name, const CountHistory& history) const {
    return has_step_trainer_ || NamesSteps(name) || history.stride() != 1 || history.rises() > kMostEpochs ||
           history.seconds_per_count() < kShortestEpochSeconds ||
           (EvaluationRises() > 0 && 20 * EvaluationRises() <= history.rises());
  }

  static bool NamesSteps(std::string_view name) { return ContainsAny(Lower(name), {"step", "iter", "batch"}); }

  TrackedRun run_;
  LimitsPassed& limits_;
  std::map<std::string, Tag, std::less<>> tags_;
  double seconds_ = 0;
  double step_ = 0;
  bool has_step_trainer_ = false;
};

void ReadRecords(ByteSource& source, EventReader& reader) {
  ByteTaker bytes(source);
  for (std::string_view header; !(header = bytes.Take(kHeaderBytes)).empty();) {
    if (header.size() < kHeaderBytes) throw Error("it is cut off");
    if (!HasChecksum(header.substr(0, 8), LittleEndianAt<uint32_t>(header, 8)))
      throw Error("a record in it is damaged");
    const auto length = LittleEndianAt<uint64_t>(header, 0);
    if (length > kLargestRecordBytes) {  // A video or a graph.
      if (!bytes.Skip(length) || !bytes.Skip(4)) throw Error("it is cut off");
      continue;
    }
    const std::string_view record = bytes.Take(length + 4);
    if (record.size() < length + 4) throw Error("it is cut off");
    if (!HasChecksum(record.substr(0, length), LittleEndianAt<uint32_t>(record, length)))
      throw Error("a record in it is damaged");
    reader.Read(record.substr(0, length));
  }
}

}  // namespace

// A data set of TFRecords has the same frames, but not this first record.
bool LooksLikeEvents(std::string_view head) {
  return head.size() > kHeaderBytes && head[7] == '\0' && Contains(head.substr(kHeaderBytes, 32), "brain.Event:");
}

ScanResult ReadEvents(ByteSource& source, FactSink& sink) {
  ScanResult result;
  EventReader reader(sink, result.limits);
  try {
    ReadRecords(source, reader);
  } catch (const Error& error) {
    result.damage = error.what();
  }
  if (reader.Finish()) result.formats.emplace_back(kTensorBoard);
  return result;
}

}  // namespace paceline
