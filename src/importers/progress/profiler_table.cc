// The table that torch.profiler prints from key_averages().

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"

namespace paceline {
namespace {

constexpr size_t kMaxRows = 2000;

// Columns are found by name, since a paste may have lost the spaces that align them. Longer names come first.
std::vector<std::string> ReadColumns(std::string_view header) {
  constexpr std::array<std::string_view, 17> kNames = {
      "Self CPU total %", "Self CPU total", "Self CPU Mem",  "Self CPU %",    "Self CPU",    "CPU total %",
      "CPU total",        "CPU time avg",   "CPU Mem",       "Self CUDA Mem", "Self CUDA %", "Self CUDA",
      "CUDA total %",     "CUDA total",     "CUDA time avg", "CUDA Mem",      "# of Calls"};
  std::vector<std::string> columns;
  for (header = Trim(After(header, "Name")); !header.empty(); header = Trim(header)) {
    if (header.starts_with("Number of Calls")) return columns.emplace_back("# of Calls"), columns;
    const auto* name = std::ranges::find_if(kNames, [&](std::string_view known) { return header.starts_with(known); });
    if (name == kNames.end()) break;
    columns.emplace_back(*name);
    header.remove_prefix(name->size());
  }
  return columns;
}

class ProfilerTableImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override { return {"Name +Self CPU"}; }
  bool InBlock() const override { return !header_.empty(); }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    const std::string_view text = Trim(line.text);
    if (!triggered.empty()) {
      Finish();
      header_ = KeptLine(line.Quoting(text));
      columns_ = ReadColumns(text);
    } else if (text.starts_with("Self CPU time total:")) {
      profile_.cpu_seconds = ParseSeconds(After(text, ":"));
    } else if (Contains(text, "CUDA time total:")) {
      profile_.device_seconds = ParseSeconds(After(text, ":"));
      header_ = KeptLine(line);
      Finish();
    } else if (!text.empty() && !StartsWithAny(text, {"--", "..."}) && !ReadRow(line)) {
      Finish();
      return kNotMine;
    }
    return "profiler-table";
  }

  void Finish() override {
    if (!profile_.rows.empty()) (*header_).Emit(profile_);
    header_ = {};
    profile_ = {};
  }

 private:
  bool ReadRow(const Line& line) {
    const std::vector<std::string_view> words = Words(line.text);
    const auto is_share = [](std::string_view word) { return word.ends_with('%') && LeadingNumber(word); };
    auto cell = std::ranges::find_if(words, is_share);
    if (cell == words.begin() || cell == words.end()) return false;
    const std::string_view name = Trim(line.text.substr(0, cell->data() - line.text.data()));
    ProfileRow row{.name = std::string(name),
                   .source = {.line = line.origin.line, .text = std::string(Trim(line.text))}};
    const bool has_self_device = std::ranges::count(columns_, "Self CUDA") > 0;
    for (const std::string& column : columns_) {
      if (cell >= words.end()) return false;
      if (column == "CPU total") row.cpu_seconds = ParseSeconds(*cell).value_or(0);
      if (column == (has_self_device ? "Self CUDA" : "CUDA total"))
        row.device_seconds = ParseSeconds(*cell).value_or(0);
      if (column == "# of Calls") row.calls = ParseNumber(*cell).value_or(0);
      cell += std::min<ptrdiff_t>(column.ends_with("Mem") ? 2 : 1, words.end() - cell);  // `1.2 Mb` is two words.
    }
    if (profile_.rows.size() < kMaxRows) {
      profile_.rows.push_back(std::move(row));
    } else {
      line.limits->Note("a profiler table of", kMaxRows, "rows");
    }
    return true;
  }

  KeptLine header_;
  std::vector<std::string> columns_;
  Profile profile_;
};

}  // namespace

std::unique_ptr<Importer> MakeProfilerTableImporter() { return std::make_unique<ProfilerTableImporter>(); }

}  // namespace paceline
