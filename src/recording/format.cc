#include "recording/format.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace paceline {
namespace {

constexpr double kMilliseconds = 1000;
constexpr double kLargestNumber = 1e18;
constexpr size_t kUsualFields = 16;

template <typename Of>
struct Field {
  std::string_view key;
  double Of::*member;
  double scale;
};
using StepField = Field<StepRecord>;

constexpr StepField kSummedFields[] = {
    {"count", &StepRecord::count, 1},
    {"wall_ms", &StepRecord::wall, kMilliseconds},
    {"data_ms", &StepRecord::data, kMilliseconds},
    {"forward_ms", &StepRecord::forward, kMilliseconds},
    {"backward_ms", &StepRecord::backward, kMilliseconds},
    {"exposed_ms", &StepRecord::exposed, kMilliseconds},
    {"optimizer_ms", &StepRecord::optimizer, kMilliseconds},
    {"collectives_ms", &StepRecord::collectives, kMilliseconds},
    {"pause_ms", &StepRecord::pause, kMilliseconds},
    {"batches", &StepRecord::batches, 1},
    {"backwards", &StepRecord::backwards, 1},
    {"exchanges", &StepRecord::exchanges, 1},
    {"updates", &StepRecord::updates, 1},
    {"calls", &StepRecord::calls, 1},
    {"bytes", &StepRecord::bytes, 1},
    {"norm_calls", &StepRecord::norm_calls, 1},
    {"norm_bytes", &StepRecord::norm_bytes, 1},
    {"norm_ms", &StepRecord::norm, kMilliseconds},
    {"saves", &StepRecord::saves, 1},
    {"save_ms", &StepRecord::save, kMilliseconds},
    {"evaluations", &StepRecord::evaluations, 1},
    {"first_data_ms", &StepRecord::first_data, kMilliseconds},
    {"queued_ms", &StepRecord::queued, kMilliseconds},
    {"tokens", &StepRecord::tokens, 1},
    {"nan_losses", &StepRecord::nan_losses, 1},
};

constexpr Field<UseCost> kUseFields[] = {
    {"use_calls", &UseCost::calls, 1},
    {"use_bytes", &UseCost::bytes, 1},
    {"use_ms", &UseCost::seconds, kMilliseconds},
};

constexpr std::pair<std::string_view, double ProcessStatus::*> kStatusFields[] = {
    {"seconds", &ProcessStatus::seconds},
    {"idle", &ProcessStatus::idle_seconds},
    {"steps", &ProcessStatus::steps},
    {"host", &ProcessStatus::host_bytes},
    {"peak_host", &ProcessStatus::peak_host_bytes},
    {"free_host", &ProcessStatus::free_host_bytes},
    {"device", &ProcessStatus::device_bytes},
    {"peak_device", &ProcessStatus::peak_device_bytes},
    {"free_device", &ProcessStatus::free_device_bytes},
    {"sent", &ProcessStatus::sent_bytes},
};

// to_chars, since the job may have set a locale with a decimal comma.
std::string FormatDecimal(double value) {
  std::array<char, 32> digits{};
  value = std::clamp(value, -kLargestNumber, kLargestNumber);
  const int decimals = value == std::floor(value) ? 0 : 3;
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, decimals).ptr};
}

// No figure of a recording is negative.
double ParseDecimal(std::string_view text) {
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value >= 0 && value <= kLargestNumber ? value : 0;
}

std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

std::string FormatList(const std::vector<double>& values, double scale) {
  std::string text;
  for (const double value : values) text.append(text.empty() ? "" : ",").append(FormatDecimal(value * scale));
  return text;
}

std::vector<double> ParseList(std::string_view text, double scale) {
  std::vector<double> values;
  while (!text.empty()) values.push_back(ParseDecimal(TakeUntil(text, ',')) / scale);
  return values;
}

void AddUses(const std::vector<UseCost>& uses, Record& record) {
  std::vector<double> values(uses.size());
  for (const auto& field : kUseFields) {
    std::ranges::transform(uses, values.begin(), field.member);
    record.Add(field.key, FormatList(values, field.scale));
  }
}

std::vector<UseCost> ReadUses(const Record& record) {
  std::vector<UseCost> uses;
  for (const auto& field : kUseFields) {
    const std::vector<double> values = ParseList(record.Text(field.key), field.scale);
    if (values.empty()) break;
    uses.resize(std::min(values.size(), kMostUses));
    for (size_t i = 0; i < uses.size(); ++i) uses[i].*field.member = values[i];
  }
  return uses;
}

void AppendEscaped(std::string_view text, std::string& out) {
  constexpr std::string_view kHex = "0123456789abcdef";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || c == '%') {
      out.append({'%', kHex[byte >> 4], kHex[byte & 15]});
    } else {
      out += c;
    }
  }
}

std::string Unescaped(std::string_view text) {
  if (text.find('%') == std::string_view::npos) return std::string(text);
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned byte = 0;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(&text[i + 1], &text[i + 1] + 2, byte, 16).ec == std::errc();
    out += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return out;
}

}  // namespace

Record& Record::Add(std::string_view key, std::string_view value) {
  fields.emplace_back(key, value);
  return *this;
}

Record& Record::Add(std::string_view key, double value) { return Add(key, FormatDecimal(value)); }

std::string_view Record::Text(std::string_view key) const {
  const auto field = std::ranges::find_if(fields, [&](const auto& entry) { return entry.first == key; });
  return field == fields.end() ? std::string_view() : field->second;
}

double Record::Number(std::string_view key) const { return ParseDecimal(Text(key)); }

std::optional<double> Record::Find(std::string_view key) const {
  return Text(key).empty() ? std::nullopt : std::optional(Number(key));
}

int Record::Whole(std::string_view key) const { return static_cast<int>(std::min(Number(key), 1e9)); }

std::string FormatRecords(const std::vector<Record>& records) {
  std::string text;
  for (const Record& record : records) text += FormatRecord(record);
  return text;
}

std::vector<Record> ParseRecords(std::string_view text) {
  std::vector<Record> records;
  while (text.find('\n') != std::string_view::npos) records.push_back(ParseRecord(TakeUntil(text, '\n')));
  return records;
}

std::string FormatRecord(const Record& record) {
  std::string line = record.type;
  for (const auto& [key, value] : record.fields) {
    AppendEscaped(key, line += '\t');
    AppendEscaped(value, line += '=');
  }
  return line += '\n';
}

Record ParseRecord(std::string_view line) {
  Record record{std::string(TakeUntil(line, '\t'))};
  record.fields.reserve(kUsualFields);
  while (!line.empty()) {
    std::string_view field = TakeUntil(line, '\t');
    const std::string_view key = TakeUntil(field, '=');
    record.fields.emplace_back(Unescaped(key), Unescaped(field));
  }
  return record;
}

Record ToRecord(const StepRecord& step) {
  Record record{"step"};
  record.Add("index", step.index);
  for (const StepField& field : kSummedFields) {
    const double usual = field.member == &StepRecord::count ? 1 : 0;
    if (step.*field.member != usual) record.Add(field.key, step.*field.member * field.scale);
  }
  if (!step.uses.empty()) AddUses(step.uses, record);
  if (step.ready.empty()) return record;
  return record.Add("backward_end_ms", step.backward_end * kMilliseconds)
      .Add("ready_ms", FormatList(step.ready, kMilliseconds));
}

StepRecord ToStep(const Record& record) {
  StepRecord step{.index = record.Number("index")};
  for (const auto& [key, value] : record.fields) {
    const auto* field = std::ranges::find(kSummedFields, key, &StepField::key);
    if (field != std::end(kSummedFields)) step.*field->member = ParseDecimal(value) / field->scale;
  }
  step.count = std::max(1.0, step.count);
  step.uses = ReadUses(record);
  step.backward_end = record.Number("backward_end_ms") / kMilliseconds;
  step.ready = ParseList(record.Text("ready_ms"), kMilliseconds);
  return step;
}

Record ToRecord(const GradientLayout& layout) {
  return Record{"gradients"}.Add("bytes", FormatList(layout.bytes, 1)).Add("marked", FormatList(layout.marked, 1));
}

GradientLayout ToLayout(const Record& record) {
  GradientLayout layout{ParseList(record.Text("bytes"), 1), ParseList(record.Text("marked"), 1)};
  const bool is_sound = !layout.marked.empty() && std::ranges::is_sorted(layout.marked) &&
                        layout.marked.back() + 1 == static_cast<double>(layout.bytes.size());
  return is_sound ? layout : GradientLayout();
}

Record ToRecord(const ProcessStatus& status) {
  Record record{"status"};
  for (const auto& [key, member] : kStatusFields) {
    if (status.*member > 0) record.Add(key, status.*member);
  }
  return record;
}

ProcessStatus ToStatus(const Record& record) {
  ProcessStatus status;
  for (const auto& [key, member] : kStatusFields) status.*member = record.Number(key);
  return status;
}

Record ToRecord(const StackSample& sample) {
  return Record{"sample"}
      .Add("index", sample.step)
      .Add("phase", sample.phase)
      .Add("at", sample.at)
      .Add("inside", sample.inside)
      .Add("backwards", sample.backwards)
      .Add("progress", sample.progress);
}

StackSample ToSample(const Record& record) {
  return {record.Number("index"),  record.String("phase"),     record.String("at"),
          record.String("inside"), record.Number("backwards"), record.Number("progress")};
}

void Accumulate(const StepRecord& step, StepRecord& sum, double factor) {
  sum.index = step.index;
  for (const StepField& field : kSummedFields) sum.*field.member += factor * step.*field.member;
  if (sum.uses.size() < step.uses.size()) sum.uses.resize(step.uses.size());
  for (size_t i = 0; i < step.uses.size(); ++i) {
    for (const auto& field : kUseFields) sum.uses[i].*field.member += factor * step.uses[i].*field.member;
  }
}

}  // namespace paceline
