// The output of nccl-tests. Each test gives one link: its peak bus bandwidth.

#include <algorithm>
#include <set>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"

namespace paceline {
namespace {

enum Trigger { kStart, kRank, kRow, kEnd, kIterationTimes };

class NcclTestsImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(nThread \d+ nGpus)", R"(^# +Rank +\d+ )", R"(^\s*\d+ +\d+ +(?:float|half|double|bfloat|u?int)\d* )",
            "Out of bounds values", "#wrong +i_min"};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    static const Pattern rank(R"(Rank +(\d+) .*\bon +(\S+))");
    if (triggered[0] == kStart) {
      Finish();
      line.Emit(EventKind::kTrainerHeader);
      line.Emit(EventKind::kBenchmark);
    } else if (triggered[0] == kRank) {
      const auto match = rank.Find(line.text);
      if (!match) return kNotMine;
      Line located = line.ForRank(match->Int(1));
      located.origin.scope.host = *hosts_.insert(match->Text(2)).first;
      located.Emit(Member{});
      ++ranks_;
    } else if (triggered[0] == kRow) {
      ReadRow(line);
    } else if (triggered[0] == kIterationTimes) {
      has_iteration_times_ = true;
    } else {
      if (Contains(line.text, "OK")) line.Emit(EventKind::kBenchmarkPassed);
      Finish();
    }
    return "nccl-tests";
  }

  void Finish() override {
    if (peak_gigabytes_ > 0) {
      const Line line = *peak_line_;
      line.Emit(Link{.from = hosts_.empty() ? "" : *hosts_.begin(),
                     .to = hosts_.empty() ? "" : *hosts_.rbegin(),
                     .bits_per_second = peak_gigabytes_ * 8e9,
                     .inside_host = hosts_.size() == 1,
                     .from_collective = true});
      if (ranks_ > 0) line.Emit(Measure::kWorldSize, ranks_);
    }
    hosts_.clear();
    has_iteration_times_ = false;
    ranks_ = peak_gigabytes_ = 0;
  }

 private:
  // A row is size, count, type, operator and root, and then two results: time, algbw, busbw and errors. `-I 1` adds
  // four times to each.
  void ReadRow(const Line& line) {
    constexpr size_t kLeadColumns = 5;
    constexpr size_t kResultColumns = 4;
    const std::vector<std::string_view> cells = Words(line.text);
    const bool is_wide = has_iteration_times_ || cells.size() > kLeadColumns + 3 * kResultColumns;
    if (is_wide || (cells.size() >= kLeadColumns + 2 * kResultColumns && IsLetter(cells[3][0]) && ParseInt(cells[4]))) {
      const size_t width = is_wide ? 2 * kResultColumns : kResultColumns;
      for (const size_t time : {kLeadColumns, kLeadColumns + width}) {
        if (time + 2 < cells.size() && ParseNumber(cells[time]) && ParseNumber(cells[time + 1]))
          Offer(line, ParseNumber(cells[time + 2]));
      }
      return;
    }
    // Old releases leave out the columns that a collective lacks. There, only the bandwidths always have two decimals.
    static const Pattern result(R"( [\d.]+ +\d+\.\d\d +(\d+\.\d\d)\b)");
    for (const Match& match : result.FindAll(line.text)) Offer(line, match.Number(1));
  }

  void Offer(const Line& line, std::optional<double> gigabytes) {
    if (!(gigabytes > peak_gigabytes_)) return;
    peak_gigabytes_ = *gigabytes;
    peak_line_ = KeptLine(line);
  }

  bool has_iteration_times_ = false;
  std::set<std::string> hosts_;
  double ranks_ = 0;
  double peak_gigabytes_ = 0;
  KeptLine peak_line_;
};

}  // namespace

std::unique_ptr<Importer> MakeNcclTestsImporter() { return std::make_unique<NcclTestsImporter>(); }

}  // namespace paceline
