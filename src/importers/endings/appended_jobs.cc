// Where another job may begin in a log that jobs append to, as under nohup or a scheduler with a fixed file name.

#include <algorithm>
#include <utility>

#include "base/pattern.h"
#include "base/text.h"
#include "importers/endings/rules.h"
#include "model/ending_hints.h"

namespace paceline {
namespace {

constexpr size_t kOpeningLines = 5;
constexpr int kOpeningReachLines = 30;
constexpr int kAftermathLines = 400;      // Between an ending and the next job's first lines.
constexpr int kLinesAfterInterrupt = 20;  // More than an interrupted job prints before its ranks fail.
constexpr size_t kShapeBytes = 80;
constexpr size_t kFewestLetters = 10;
constexpr int kMostJobs = 4096;

// What stays of a line from one job to the next: its writer and its letters. Empty if that is too little.
std::string ShapeOf(const Line& line) {
  std::string letters;
  for (const char c : line.text.substr(0, 2 * kShapeBytes)) {
    if ((c >= 'a' && c <= 'z') || IsUpper(c)) letters += c;
  }
  if (letters.size() < kFewestLetters) return "";
  letters.resize(std::min(letters.size(), kShapeBytes));
  return letters + std::to_string(line.origin.scope.task) + std::to_string(line.origin.scope.rank);
}

class AppendedJobImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(Traceback \(most recent call last\))", R"(^ *File "[^"]+", line \d+(?:,|$))",
            " CANCELLED AT |^TERM_[A-Z]|PBS: job killed|^KeyboardInterrupt$",
            R"(^Root Cause|exits with return code|srun: error: |Killed|Terminated|Segmentation fault)",
            R"(^Sender: LSF System|^Your job looked like:|^The output \(if any\) )"};
  }

  bool InBlock() const override { return opening_left_ > 0 || aftermath_left_ > 0; }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    const bool follows_head = std::exchange(follows_head_, false);
    if (!frame_.empty()) ReadStatement(line);
    if (triggered.empty()) {
      opening_left_ > 0 ? ReadOpening(line) : ReadAftermath(line);
      return kNotMine;
    }
    if (triggered[0] == kLsfReport) {
      ReadLsfReport(line);
      return kNotMine;
    }
    opening_left_ = 0;
    aftermath_left_ = kAftermathLines;
    repeated_.clear();
    follows_head_ = triggered[0] == kHead;
    if (triggered[0] == kFrame) ReadFrame(line, follows_head);
    if (triggered[0] == kWholeJobEnds) failed_ = {};
    if (line.text == "KeyboardInterrupt") lines_since_interrupt_ = 0;
    return kNotMine;
  }

 private:
  enum Trigger { kHead, kFrame, kWholeJobEnds, kCommandEnds, kLsfReport };

  // The outermost frame of a traceback.
  struct Place {
    std::string script;
    int line = 0;
    std::string statement;
    bool compiles = true;
  };

  void ReadOpening(const Line& line) {
    static const Pattern step(R"((?i)loss|epoch|step|iter|it/s|s/it|%\|)");
    --opening_left_;
    std::string shape = ShapeOf(line);
    if (shape.empty() || step.Matches(line.text) || std::ranges::count(opening_, shape) > 0) return;
    opening_.push_back(std::move(shape));
    if (opening_.size() == kOpeningLines) opening_left_ = 0;
  }

  // Most of the opening must come again, since the commands of one job share a warning or two.
  void ReadAftermath(const Line& line) {
    --aftermath_left_;
    if (lines_since_interrupt_ && !Trim(line.text).empty() && !StartsWithAny(line.text, {" ", "wandb:"}))
      ++*lines_since_interrupt_;
    if (opening_.empty() || line.text.starts_with("    ")) return;
    std::string shape = ShapeOf(line);
    if (std::ranges::count(opening_, shape) == 0 || std::ranges::count(repeated_, shape) > 0) return;
    repeated_.push_back(std::move(shape));
    if (2 * repeated_.size() <= opening_.size()) return;
    aftermath_left_ = 0;
    may_be_new_job_ = true;
    Emit(line, Hint::kOpensAgain);
  }

  // A syntax error in the script itself has one frame, with neither a head nor a function.
  void ReadFrame(const Line& line, bool follows_head) {
    static const Pattern outermost(R"re(^ *File "([^"]+\.py)", line (\d+)(, in <module>)?$)re");
    const auto match = outermost.Find(line.text);
    if (!match || follows_head == (*match)[3].empty()) return;
    if (std::exchange(lines_since_interrupt_, std::nullopt) >= kLinesAfterInterrupt) Emit(line, Hint::kOpensAgain);
    place_ = {.script = match->Text(1), .line = match->Int(2), .compiles = follows_head};
    frame_ = KeptLine(line);
  }

  void ReadStatement(const Line& line) {
    const KeptLine frame = std::exchange(frame_, {});
    if (line.text.starts_with("    ") && !Contains(line.text, "File \"")) place_.statement = Trim(line.text);
    const bool is_same_script = place_.script == failed_.script;
    if (!is_same_script && !place_.compiles && !failed_.script.empty()) return;  // A module that it imports.
    const bool may_be_new_job = std::exchange(may_be_new_job_, false);
    if (!is_same_script) {
      if (Contains(place_.script, "-packages/")) return;  // The launcher's own traceback.
      if (may_be_new_job && !failed_.script.empty()) Emit(*frame, Hint::kAnotherScript);
      if (failed_.script.empty()) failed_ = place_;
      return;
    }
    const bool has_moved = !place_.statement.empty() && place_.statement == failed_.statement;
    if (place_.compiles != failed_.compiles || (place_.line != failed_.line && (has_moved || !place_.compiles)))
      Emit(*frame, Hint::kScriptEdited);
    if (place_.statement.empty() && place_.line == failed_.line) place_.statement = failed_.statement;
    failed_ = place_;
  }

  // LSF writes each job's output either above its report or below it.
  void ReadLsfReport(const Line& line) {
    output_follows_report_ |= Contains(line.text, "follows");
    if (line.text.starts_with("Your")) Emit(line, Hint::kReportBegins);
    if (!Contains(line.text, output_follows_report_ ? "Sender" : "is above")) return;
    Emit(line, Hint::kJobEnds);
    opening_left_ = aftermath_left_ = 0;
    opening_.clear();
  }

  void Emit(const Line& line, Hint hint) {
    if (hints_ == kMostJobs) return line.limits->Note("", kMostJobs, "signs of another job");
    Event event = EventOf(hint);
    event.number = ++hints_;
    line.Emit(event);
  }

  std::vector<std::string> opening_;
  std::vector<std::string> repeated_;
  int opening_left_ = kOpeningReachLines;
  int aftermath_left_ = 0;
  bool may_be_new_job_ = false;
  bool follows_head_ = false;
  bool output_follows_report_ = false;
  std::optional<int> lines_since_interrupt_;
  KeptLine frame_;  // Waits for its statement.
  Place place_;
  Place failed_;
  int hints_ = 0;
};

}  // namespace

std::unique_ptr<Importer> MakeAppendedJobImporter() { return std::make_unique<AppendedJobImporter>(); }

}  // namespace paceline
