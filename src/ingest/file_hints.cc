#include "ingest/file_hints.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/pattern.h"
#include "base/text.h"

namespace paceline {
namespace {

// `runA/Node_03.log` becomes `run a/node 03`, so that `\b` finds the ends of its words.
std::string SpacedStem(std::string_view path) {
  static const Pattern extension(R"((?i)(?:\.[a-z]+)+$)");
  std::string text;
  char last = ' ';
  for (const char c : extension.ReplaceAll(path, "")) {
    const bool begins_word =
        IsDigit(last) ? IsLetter(c) : IsLetter(last) && (IsDigit(c) || (IsUpper(c) && !IsUpper(last)));
    if (begins_word) text += ' ';
    text += c == '-' || c == '_' ? ' ' : ToLower(c);
    last = c;
  }
  return text;
}

std::vector<std::string> AllMatches(const Pattern& pattern, std::string_view text) {
  std::vector<std::string> found;
  for (const Match& match : pattern.FindAll(text)) found.push_back(match.Text(0));
  return found;
}

// `8gpu`, `gpus8`, and `bs32_gpu8` in a name that lists settings. The 4 of `batch_4_gpu_8` is the batch, and a lone
// `gpu1` may be an index.
std::optional<double> GpusInName(std::string_view name) {
  static const Pattern count_first(R"((?:^|[^a-z\d])(\d+)[-_]?gpus?(?:$|[^a-z\d]))");
  static const Pattern count_last(R"((?:^|[^a-z])(n|num[-_]?)?gpu(s?)[-_=]?([1-9]\d*)(?:$|[^a-z\d]))");
  static const Pattern setting(
      R"((?:^|[^a-z])(?:batch(?:[-_]?size)?|[gm]?bsz?|seed|epochs?|lr|seq(?:[-_]?len)?|workers|nodes?)[-_=]?(\d+))");
  const auto first = count_first.Find(name);
  const auto last = count_last.Find(name);
  const std::vector<Match> settings = setting.FindAll(name);
  const auto takes_count = [&](const Match& own) { return own[1].data() == (*first)[1].data(); };
  if (first && !(last && std::ranges::any_of(settings, takes_count))) return first->Number(1);
  if (!last) return std::nullopt;
  const int count = last->Int(3);
  const bool is_usual = count == 1 || count == 2 || count == 4 || count % 8 == 0;
  const bool lists_settings = std::ranges::any_of(settings, [](const Match& own) { return !Contains(own[0], "node"); });
  return first || !(*last)[1].empty() || !(*last)[2].empty() || (is_usual && lists_settings) ? last->Number(3)
                                                                                             : std::nullopt;
}

// wandb names a run's folder for its start, and TensorBoard its file.
void FindTrackerStart(FileName& name) {
  static const Pattern wandb(R"(run-(\d{4})(\d\d)(\d\d)_(\d\d)(\d\d)(\d\d)-)");
  static const Pattern events(R"(tfevents\.(\d{10}))");
  if (const auto stamp = Contains(name.path, "run-") ? wandb.Find(name.path) : std::nullopt) {
    const double days = (stamp->Int(1) * 12.0 + stamp->Int(2)) * 31 + stamp->Int(3);
    name.wandb_start = ((days * 24 + stamp->Int(4)) * 60 + stamp->Int(5)) * 60 + stamp->Int(6);
  }
  if (const auto stamp = Contains(name.path, "tfevents") ? events.Find(name.path) : std::nullopt)
    name.events_start = stamp->Number(1);
}

bool StartedApart(std::optional<double> a, std::optional<double> b) {
  constexpr double kRanksStartSeconds = 10;  // Each rank may have a tracker of its own.
  return a && b && std::abs(*a - *b) > kRanksStartSeconds;
}

}  // namespace

FileName::FileName(std::string file) : path(std::move(file)), folder(path, 0, path.size() - BaseName(path).size()) {
  static const Pattern word(R"([a-z]+|\d+)");
  static const Pattern part(
      R"(\b(?:(?:(?:gpu|compute)?node|host|rank|worker|machine|server|pod|proc)(?: \d+| [a-z]|[a-d]))"
      R"(|master|worker|slave|head|std(?:out|err))\b)");
  static const Pattern run(R"(\b(?:(?:run|exp|try|attempt|job|slurm|trial)(?: \d+| [a-z]|[a-d]))"
                           R"(|before|after|old|new|good|bad|fast|slow|\d+ (?:gpu|node)s?)\b)");
  const std::string stem = SpacedStem(path);
  words = AllMatches(word, stem);
  // Each checkpoint holds a copy of the run's history.
  static const Pattern checkpoint(R"(\bcheckpoint \d+/)");
  job_pattern = part.ReplaceAll(checkpoint.ReplaceAll(stem, ""), "#");
  run_marks = AllMatches(run, stem);
  FindTrackerStart(*this);
}

bool NamedAsOneJob(const FileName& a, const FileName& b) { return a.path != b.path && a.job_pattern == b.job_pattern; }

bool NamedAsTwoRuns(const FileName& a, const FileName& b) {
  if (StartedApart(a.wandb_start, b.wandb_start) || StartedApart(a.events_start, b.events_start)) return true;
  const auto [left, right] = std::ranges::mismatch(a.run_marks, b.run_marks);
  return left != a.run_marks.end() && right != b.run_marks.end();
}

int NameAffinity(const FileName& a, const FileName& b) {
  return static_cast<int>(std::ranges::count_if(
      a.words, [&](const std::string& word) { return std::ranges::find(b.words, word) != b.words.end(); }));
}

void ApplyFileName(Run& segment) {
  static const Pattern hosts(R"((?:^|[^a-z\d])(\d+)[-_]?(?:nodes?|hosts?|machines?)(?:$|[^a-z\d]))");
  static const Pattern rank(R"(\brank (\d+))");
  const std::string& file = segment.files[0];
  // Not the spaced stem: the 50 of `resnet50_gpu` is no count.
  const std::string name = Lower(BaseName(file));
  const auto hint = [&](Measure measure, std::optional<double> count) {
    if (count) segment.facts.Of<Quantity>().push_back({{measure, *count}, {}, Basis::kStated, {file}});
  };
  // A script that always writes `metrics.csv` names the run in its folder.
  const std::string folder =
      Lower(BaseName(std::string_view(file).substr(0, std::max<size_t>(file.size() - name.size(), 1) - 1)));
  const std::optional<double> gpus = GpusInName(name);
  hint(Measure::kWorldSize, gpus ? gpus : GpusInName(folder));
  if (const auto match = hosts.Find(name)) hint(Measure::kHosts, match->Number(1));
  const std::string stem = SpacedStem(BaseName(file));
  const auto own_rank = rank.Find(stem);
  if (!own_rank) return;
  std::vector<Scope*> scopes = segment.facts.Scopes();
  for (RankSteps& timing : segment.series) scopes.push_back(&timing.scope);
  for (Scope* scope : scopes) {
    if (scope->rank < 0 && scope->pid < 0) scope->rank = own_rank->Int(1);
  }
}

}  // namespace paceline
