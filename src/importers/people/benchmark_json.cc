// The result of a benchmark as its author saved it: a JSON object for each run, with its size and mean speed.

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/flat_json.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/option_names.h"
#include "importers/people/run_description.h"
#include "importers/people/table_columns.h"
#include "importers/registry.h"

namespace paceline {
namespace {

constexpr size_t kLargestDocumentBytes = 256 << 10;
enum Trigger { kOpening, kFence, kTiming };

struct Field {
  std::vector<std::string_view> path;
  std::string name;  // `step_ms.mean` is `mean_step_ms`.
  std::string_view value;
  Line line;
  std::optional<Quantity> timing;
};

using Record = std::vector<const Field*>;

std::optional<Quantity> ReadTiming(const Field& field) {
  static const Pattern not_mean(
      R"((?:^|_)(?:std\w*|var|min|max|p9\d|p[127]\d|p5|total|first|last|target|tok\w*|per_gpu|per_rank|per_device)(?:_|$))");
  static const Pattern not_training(
      R"((?i)(?:^|_)(?:val\w*|eval\w*|test|infer\w*|warm_?up|per_rank|ranks|train_s\w+_per_second)(?:_|$))");
  static const Pattern of_samples("sample|im(?:a?g)|example|seq");
  const std::optional<double> value = ParseNumber(field.value);
  if (!(value > 0) || not_mean.Matches(field.name) ||
      std::ranges::any_of(field.path, [](std::string_view part) { return not_training.Matches(part); }))
    return std::nullopt;
  const Column column = ClassifyColumn(field.name);
  // Any other word makes it the time of something else, as in `save_time_per_step`. `time_step` is a simulation's.
  const bool is_plain =
      field.name != "time_step" && std::ranges::all_of(Split(field.name, "_"), [](std::string_view word) {
        return IsOneOf(word, {"mean",  "avg",     "average", "median", "p50",     "train",   "training",  "wall",
                              "per",   "step",    "steps",   "it",     "iter",    "iters",   "iteration", "iterations",
                              "batch", "batches", "epoch",   "time",   "latency", "duration"}) ||
               SecondsPerUnit(word);
      });
  if (column.kind == Column::kStepRate && is_plain) return Quantity{Measure::kStepSeconds, 1 / *value};
  if (column.kind == Column::kSampleRate && of_samples.Matches(field.name))
    return Quantity{Measure::kSamplesPerSecond, *value};
  if (column.kind == Column::kTime && column.measure && is_plain)
    return Quantity{*column.measure, *value * column.unit_seconds};
  return std::nullopt;
}

std::vector<Field> FieldsOf(const FlatJson& json, std::string_view text, const Line& first) {
  std::vector<Field> fields;
  Line line = first;
  size_t at = 1;
  for (const FlatJson::Leaf& leaf : json.leaves()) {
    Field field{Split(leaf.path, "."), "", leaf.value};
    const std::string key = std::string(field.path.back()) + "\":";
    if (key.size() == 2 || IsDigit(key[0])) continue;
    const size_t found = text.find(key, at);
    if (found == std::string_view::npos) break;  // Its name has an escape, so later lines are unknown.
    line.origin.line += std::count(&text[at], &text[found], '\n');
    at = found + 1;
    field.line = line.Quoting(text.substr(found - 1, text.find_first_of(",}\n", found) - found + 1));
    field.name = NormalOptionName(field.path.back());
    if (field.path.size() > 1 && IsOneOf(field.name, {"mean", "avg", "median"})) {
      field.path.pop_back();
      field.name += "_" + NormalOptionName(field.path.back());
    }
    field.timing = ReadTiming(field);
    fields.push_back(std::move(field));
  }
  return fields;
}

const Field* Find(const Record& record, std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find_if(
      record, [&](const Field* field) { return IsOneOf(field->name, names) && ParseNumber(field->value); });
  return found == record.end() ? nullptr : *found;
}

// Where there are several records, each is a row and must have a size, perhaps as its name.
void EmitRecord(Record record, std::optional<std::string_view> row_name) {
  // Of two figures for one measure the first counts, so that is the mean of the outermost object.
  std::ranges::stable_sort(record, {}, [](const Field* field) {
    return std::pair(field->path.size(), ContainsAny(field->name, {"median", "p50"}));
  });
  const auto timed = std::ranges::find_if(record, [](const Field* field) { return field->timing.has_value(); });
  const Field* size = Find(record, {"world_size", "total_gpus", "num_processes"});
  const Field* gpus = Find(record, {"num_gpus", "n_gpus", "ngpus", "gpus", "num_gpu", "n_gpu"});
  const Field* hosts = Find(record, {"nodes", "num_nodes", "nnodes", "n_nodes"});
  const bool has_batch =
      std::ranges::any_of(record, [](const Field* field) { return Contains(field->name, "batch_size"); });
  const bool has_size = size != nullptr || gpus != nullptr || !ReadScale(row_name.value_or("")).empty();
  if (timed == record.end() || !(has_size || (has_batch && !row_name))) return;
  // The records of single steps are a loop's.
  const Field* index = Find(record, {"step", "iter", "iteration", "epoch", "_step"});
  if (index != nullptr && index->path.size() <= (*timed)->path.size()) return;

  const Line& line = (*timed)->line;
  if (row_name) {
    line.Emit(RunLabel{"row", true, 1});
    EmitRunDescription(line, *row_name);
  }
  // On several hosts, `num_gpus` may count those of one.
  if (size == nullptr && (hosts == nullptr || ParseNumber(hosts->value) == 1)) size = gpus;
  if (size != nullptr) size->line.Emit(Measure::kWorldSize, ParseNumber(size->value), Basis::kConfigured);
  if (hosts != nullptr) hosts->line.Emit(Measure::kHosts, ParseNumber(hosts->value), Basis::kConfigured);
  std::vector<Measure> emitted;
  for (const Field* field : record) {
    if (field->timing && std::ranges::find(emitted, field->timing->measure) == emitted.end()) {
      field->line.Emit(*field->timing, Basis::kStated);
      emitted.push_back(field->timing->measure);
    } else if (field != gpus && !field->value.empty()) {
      EmitOption(field->line, field->name, field->value, Basis::kConfigured);
    }
  }
  if (row_name) line.Emit(RunLabel{});
}

// The objects that hold the outermost timings are the runs. They are told apart at one depth of their paths.
void EmitDocument(std::string_view text, const Line& first, bool is_row) {
  const FlatJson json(text);
  const std::vector<Field> fields = FieldsOf(json, text, first);
  const Field* outermost = nullptr;
  for (const Field& field : fields) {
    if (field.timing && (outermost == nullptr || field.path.size() < outermost->path.size())) outermost = &field;
  }
  if (outermost == nullptr) return;
  const std::vector<std::string_view>& path = outermost->path;
  const auto shared_depth = [&](const Field& field) {
    return static_cast<size_t>(std::ranges::mismatch(path, field.path).in1 - path.begin());
  };
  size_t depth = path.size();
  for (const Field& field : fields) {
    if (field.timing && field.name == outermost->name && field.path.size() == path.size())
      depth = std::min(depth, shared_depth(field));
  }
  Record common;
  std::vector<std::pair<std::string_view, Record>> rows;
  for (const Field& field : fields) {
    if (shared_depth(field) < depth || field.path.size() <= depth + 1) {
      if (field.path.size() <= path.size() + 1) common.push_back(&field);
      continue;
    }
    if (rows.empty() || rows.back().first != field.path[depth]) rows.push_back({field.path[depth], {}});
    rows.back().second.push_back(&field);
  }
  if (depth + 1 >= path.size()) return EmitRecord(common, is_row ? std::optional<std::string_view>("") : std::nullopt);
  constexpr size_t kMostCommonFields = 100;
  common.resize(std::min(common.size(), kMostCommonFields));
  for (auto& [name, record] : rows) {
    if (Find(record, {"rank"}) != nullptr) continue;
    // A machine's count of GPUs, beside the runs, is not theirs.
    std::ranges::copy_if(common, std::back_inserter(record), [](const Field* field) {
      return !ContainsAny(field->name, {"gpus", "world"});
    });
    EmitRecord(record, name);
  }
}

class BenchmarkJsonImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {
        R"(^[\[{]$)", "^```",
        R"((?:step|iter|iteration|batch|epoch)_(?:time|sec|ms|latency)\w*":|_per_(?:sec|s\b|step|epoch|iter)\w*":)"};
  }
  bool InBlock() const override { return !first_.empty() && text_.size() < kLargestDocumentBytes; }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    const bool is_timing = !triggered.empty() && triggered.back() == kTiming;
    // A document is a file of its own, or is pasted in a fence. Those that a log prints are configs.
    if (!triggered.empty() && triggered[0] == kFence) {
      Finish();
      opening_line_ = line.origin.line + 1;
      is_fenced_ = true;
    } else if (!triggered.empty() && triggered[0] == kOpening && first_.empty() && line.origin.line == opening_line_) {
      first_ = KeptLine(line);
      last_line_ = line.origin.line;
    }
    if (first_.empty()) return is_timing ? ReadOneLine(line) : kNotMine;
    has_timing_ |= is_timing;
    if (!InBlock()) return kNotMine;
    const int64_t lines = line.origin.line - std::exchange(last_line_, line.origin.line);
    text_.append(lines, '\n').append(line.text);
    has_size_ |= ContainsAny(line.text, {"world_size\"", "gpu", "batch_size", "num_processes\""});
    return has_timing_ && has_size_ && !std::exchange(is_named_, true) ? kFormat : kNotMine;
  }

  void Finish() override {
    if (!first_.empty() && is_named_) {
      if (text_.size() >= kLargestDocumentBytes)
        (*first_).limits->Note("a benchmark's JSON of", kLargestDocumentBytes, "bytes");
      EmitDocument(text_, *first_, is_fenced_);
    }
    first_ = {};
    text_.clear();
    has_timing_ = has_size_ = is_named_ = false;
  }

 private:
  static constexpr std::string_view kFormat = "benchmark-json";

  // A whole document, or a run among JSON lines. A loop's line has a counter or a loss.
  static std::string_view ReadOneLine(const Line& line) {
    if (!StartsWithAny(line.text, {"{\"", "[{\""}) || line.text.size() > kLargestDocumentBytes ||
        !ContainsAny(line.text, {"\"world_size\"", "gpus\""}) ||
        ContainsAny(line.text,
                    {"\"step\"", "global_step\"", "\"iter\"", "\"iteration\"", "\"epoch\"", "\"loss\"", "\"rank\""}))
      return kNotMine;
    EmitDocument(line.text, line, true);
    return kFormat;
  }

  KeptLine first_;
  std::string text_;
  int64_t opening_line_ = 1;
  int64_t last_line_ = 1;
  bool is_fenced_ = false;
  bool has_timing_ = false;
  bool has_size_ = false;
  bool is_named_ = false;
};

}  // namespace

std::unique_ptr<Importer> MakeBenchmarkJsonImporter() { return std::make_unique<BenchmarkJsonImporter>(); }

}  // namespace paceline
