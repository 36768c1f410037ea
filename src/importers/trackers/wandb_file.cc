// wandb's transaction log. It is in LevelDB's format: blocks of 32 KiB hold the pieces of records, each behind a
// checksum, a length and its place in the record.

#include <fmt/chrono.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <limits>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "importers/endings/rules.h"
#include "importers/trackers/records.h"
#include "importers/trackers/tracked_run.h"
#include "importers/trackers/trackers.h"

namespace paceline {
namespace {

constexpr size_t kBlockBytes = 32 << 10;
constexpr size_t kHeaderBytes = 7;  // Of the file, and of a piece.
constexpr size_t kTextChunkBytes = 256 << 10;
constexpr size_t kMostCounters = 16;
constexpr int kInterrupted = 255;  // The exit code that wandb records for KeyboardInterrupt.

enum Piece : uint8_t { kWhole = 1, kFirst, kMiddle, kLast };
// The fields of a record.
enum : uint32_t {
  kHistory = 2,
  kSummary,
  kOutput,
  kConfig,
  kTelemetry = 11,
  kRawOutput = 13,
  kRun = 17,
  kExit,
  kMachine = 26
};

class RecordReader {
 public:
  explicit RecordReader(ByteSource& source) : bytes_(source) { bytes_.Skip(kHeaderBytes); }

  // Nothing at the end. Throws Error at a cut or at damage. A record past the limit is given as an empty one.
  std::optional<std::string_view> Next(LimitsPassed& limits) {
    record_.clear();
    for (size_t size = 0;;) {
      if (left_in_block_ < kHeaderBytes) bytes_.Skip(std::exchange(left_in_block_, kBlockBytes));
      const std::string_view header = bytes_.Take(kHeaderBytes);
      // A writer pads its last block with zeros.
      if (size == 0 && header.find_first_not_of('\0') == std::string_view::npos) return std::nullopt;
      if (header.size() < kHeaderBytes) throw Error("it is cut off");
      const auto checksum = LittleEndianAt<uint32_t>(header, 0);
      const size_t length = LittleEndianAt<uint16_t>(header, 4);
      const auto place = LittleEndianAt<uint8_t>(header, 6);
      if (kHeaderBytes + length > left_in_block_) throw Error("a record in it is damaged");
      left_in_block_ -= kHeaderBytes + length;
      const std::string_view piece = bytes_.Take(length);
      if (piece.size() < length) throw Error("it is cut off");
      const auto* data = reinterpret_cast<const uint8_t*>(piece.data());
      if (kTestsChecksums && crc32_gzip_refl(crc32_gzip_refl(0, &place, 1), data, length) != checksum)
        throw Error("a record in it is damaged");
      if (place == kWhole) return piece;
      if ((size += length) <= kLargestRecordBytes) record_ += piece;
      if (place != kLast) continue;
      if (size <= kLargestRecordBytes) return record_;
      limits.Note("a record of", kLargestRecordBytes, "bytes");
      return "";
    }
  }

 private:
  ByteTaker bytes_;
  size_t left_in_block_ = kBlockBytes - kHeaderBytes;
  std::string record_;
};

// Calls `visit` with the key and the JSON of each item of a history's row, a summary or a config.
template <typename Visit>
void ForEachItem(std::string_view message, Visit visit) {
  std::string key;
  ForEachField(message, [&](const ProtoField& item) {
    if (item.tag != 1) return;
    std::string_view json;
    key.clear();
    ForEachField(item.bytes, [&](const ProtoField& field) {
      if (field.tag <= 2) key.append(key.empty() ? "" : ".").append(field.bytes);
      if (field.tag == 16) json = field.bytes;
    });
    visit(std::string_view(key), json);
  });
}

// All but the console.
class RunRecords {
 public:
  RunRecords(FactSink& sink, LimitsPassed& limits) : run_(sink, limits) {}

  void Read(const ProtoField& record) {
    const auto add_options = [&](std::string_view key, std::string_view json) { run_.AddOptions(key, json); };
    if (record.tag == kHistory) ReadRow(record.bytes);
    if (record.tag == kConfig) ForEachItem(record.bytes, add_options);
    if (record.tag == kRun) ForEachItem(FieldOf(record.bytes, 4).bytes, add_options);
    if (record.tag == kMachine) run_.AddSetting(SettingKind::kHardware, kGpuModel, FieldOf(record.bytes, 18).bytes);
    // Its third field marks a process that leaves while the run goes on.
    if (record.tag == kExit && FieldOf(record.bytes, 3).integer == 0)
      exit_code_ = static_cast<int32_t>(FieldOf(record.bytes, 1).integer);
    if (record.tag == kTelemetry) {
      run_.AddSetting(SettingKind::kVersion, "Python", FieldOf(record.bytes, 4).bytes);
      run_.AddSetting(SettingKind::kVersion, "transformers", FieldOf(record.bytes, 6).bytes);
    }
    if (record.tag == kSummary) {
      ForEachItem(record.bytes, [&](std::string_view key, std::string_view json) {
        if (Contains(key, "train_")) run_.NoteMetric(key, ParseNumber(json).value_or(0));
      });
    }
  }

  void Finish() {
    const auto best = std::ranges::max_element(counters_, {}, [](const auto& entry) {
      return std::pair(entry.second.rises() > 0 ? RankAsCounter(entry.first) : 0, entry.second.rises());
    });
    double last_step = 0;
    if (best != counters_.end() && !best->second.points().empty()) {
      const bool is_known = RankAsCounter(best->first) > 1;
      run_.EmitSteps(kWandb, best->first, best->second, is_known ? StepUnit::kUpdate : StepUnit::kUnknown);
      last_step = best->second.points().back().count;
    } else if (RowsAreAtSteps()) {
      run_.EmitSteps(kWandb, "_step", rows_, has_step_trainer_ ? StepUnit::kUpdate : StepUnit::kUnknown);
    } else if (has_epoch_trainer_) {
      run_.EmitEpochs(kWandb, "_step", rows_);
    } else if (epochs_.stride() == 1) {
      run_.EmitEpochs(kWandb, "epoch", epochs_);
    }
    run_.EmitClosing(last_step);
    if (exit_code_) EmitExit(*exit_code_);
  }

 private:
  void ReadRow(std::string_view row) {
    std::optional<double> seconds;
    ForEachItem(row, [&](std::string_view key, std::string_view json) {
      if (key == "_timestamp") seconds = ParseNumber(json);
    });
    if (!seconds) return;
    ForEachItem(row, [&](std::string_view key, std::string_view json) {
      const std::optional<double> value = ParseNumber(json);
      if (!value) return;
      run_.NoteMetric(key, *value);
      has_step_trainer_ |= ShowsStepTrainer(key);
      has_epoch_trainer_ |= key.starts_with("metrics/mAP");  // YOLO logs once an epoch.
      if (key == "_step") rows_.Add(*value, *seconds);
      if (key == "epoch" || key == "Epoch") epochs_.Add(*value, *seconds);
      auto counter = counters_.find(key);
      if (counter == counters_.end() && counters_.size() < kMostCounters && RankAsCounter(key) > 0)
        counter = counters_.emplace(key, CountHistory()).first;
      if (counter != counters_.end()) counter->second.Add(*value, *seconds);
    });
  }

  // `_step` counts the calls to log, unless the script sets it. Some set it to their samples or tokens, which seldom
  // rise by a round number.
  bool RowsAreAtSteps() const {
    constexpr std::array kRoundStrides = {5.0, 10.0, 20.0, 25.0, 50.0, 100.0, 200.0, 250.0, 500.0, 1000.0};
    return has_step_trainer_ || (rows_.rises() > 2 && std::ranges::count(kRoundStrides, rows_.stride()) > 0 &&
                                 epochs_.stride() != rows_.stride());
  }

  void EmitExit(int code) const {
    const std::string text = fmt::format("exit code {}", code);
    Line line = run_.Quoting(text);
    line.origin.line = std::numeric_limits<int32_t>::max();  // It follows all output.
    if (code == 0) return line.Emit(EventKind::kExitedWell);
    if (code == kInterrupted) return line.Emit(Event{.kind = EventKind::kSignalled, .number = SIGINT});
    EmitCommandExit(line, code);
  }

  TrackedRun run_;
  std::map<std::string, CountHistory, std::less<>> counters_;
  CountHistory rows_;
  CountHistory epochs_;
  bool has_step_trainer_ = false;
  bool has_epoch_trainer_ = false;
  std::optional<int> exit_code_;
};

// Each line or redraw comes behind its time, as `docker logs -t` gives it. Other records are passed to `run`.
class ConsoleSource : public ByteSource {
 public:
  ConsoleSource(ByteSource& source, RunRecords* run) : records_(source), run_(run) {}

  std::string_view Next() override {
    text_.clear();
    try {
      while (text_.size() < kTextChunkBytes && !has_ended_) {
        if (!unsplit_.empty()) {
          TakeLine();
          continue;
        }
        const std::optional<std::string_view> record = records_.Next(limits_);
        has_ended_ = !record;
        ForEachField(record.value_or(""), [&](const ProtoField& field) {
          if (field.tag == kOutput || field.tag == kRawOutput) return BeginOutput(field.bytes);
          if (run_ != nullptr) run_->Read(field);
        });
      }
    } catch (const Error& error) {
      damage_ = error.what();
      has_ended_ = true;
    }
    if (has_ended_) std::ranges::for_each(streams_, [&](Stream& stream) { EndLine(stream); });
    return text_;
  }

  const std::optional<std::string>& damage() const { return damage_; }
  const LimitsPassed& limits() const { return limits_; }

 private:
  // A record is one write, so the lines of stdout and stderr are put together apart.
  struct Stream {
    std::string line;
    int64_t seconds = 0;
    int64_t nanoseconds = 0;
  };

  void BeginOutput(std::string_view output) {
    stream_ = FieldOf(output, 1).integer != 0 ? 1 : 0;
    time_ = FieldOf(output, 2).bytes;
    unsplit_ = FieldOf(output, 3).bytes;
  }

  void TakeLine() {
    constexpr int64_t kLatestSeconds = 200'000'000'000;  // The year has four digits.
    Stream& stream = streams_.at(stream_);
    const std::string_view front = unsplit_.substr(0, kTextChunkBytes);
    const std::string_view text = front.substr(0, front.find_first_of("\r\n"));
    if (stream.line.empty() && !text.empty()) {
      const std::string_view time = time_.substr(0, 32);  // Two integers.
      stream.seconds = std::clamp<int64_t>(FieldOf(time, 1).integer, 0, kLatestSeconds);
      stream.nanoseconds = std::clamp<int64_t>(FieldOf(time, 2).integer, 0, 999'999'999);
    }
    stream.line += text;
    const bool has_ended = text.size() < front.size();
    if (has_ended || stream.line.size() >= kTextChunkBytes) EndLine(stream);
    unsplit_.remove_prefix(text.size() + (has_ended ? 1 : 0));
  }

  void EndLine(Stream& stream) {
    if (stream.line.empty()) return;
    text_ += fmt::format("{:%FT%T}.{:03}Z {}\n", fmt::gmtime(static_cast<std::time_t>(stream.seconds)),
                         stream.nanoseconds / 1'000'000, stream.line);
    stream.line.clear();
  }

  RecordReader records_;
  RunRecords* run_;
  std::array<Stream, 2> streams_;
  // Of the latest write.
  std::string_view unsplit_;
  std::string_view time_;
  size_t stream_ = 0;
  std::string text_;
  LimitsPassed limits_;
  std::optional<std::string> damage_;
  bool has_ended_ = false;
};

}  // namespace

bool LooksLikeWandbFile(std::string_view head) { return head.starts_with(":W&B\xe1\xbe"); }

std::unique_ptr<ByteSource> OpenWandbConsole(ByteSource& source) {
  return std::make_unique<ConsoleSource>(source, nullptr);
}

ScanResult ReadWandbFile(ByteSource& source, FactSink& console, FactSink& sink) {
  LimitsPassed limits;
  RunRecords run(sink, limits);
  ConsoleSource text(source, &run);
  ScanResult result = ScanText(text, console, std::numeric_limits<size_t>::max());
  run.Finish();
  result.formats.emplace(result.formats.begin(), kWandb);
  result.damage = text.damage();
  result.limits.Merge(limits);
  result.limits.Merge(text.limits());
  return result;
}

}  // namespace paceline
