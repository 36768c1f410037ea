#include "ingest/file_hints.h"

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"

namespace paceline {
namespace {

std::string Stem(std::string_view path) {
  static const Pattern extension(R"((?:\.[a-z]+)+$)");
  return extension.ReplaceAll(Lower(path), "");
}

std::string FirstMatch(const Pattern& pattern, const std::string& text) {
  const auto match = pattern.Find(text);
  return match ? match->Text(0) : "";
}

}  // namespace

bool NamedAsOneJob(std::string_view a, std::string_view b) {
  static const Pattern part(
      R"((?:node|host|rank|worker|machine|server|pod|proc)[-_]?(?:\d+|[a-z]\b)|master|worker|slave|head|std(?:out|err))");
  return a != b && part.ReplaceAll(Stem(a), "#") == part.ReplaceAll(Stem(b), "#");
}

bool NamedAsTwoRuns(std::string_view a, std::string_view b) {
  static const Pattern part(
      R"((?:run|exp|try|attempt|job|slurm|trial)[-_]?(?:\d+|[a-z]\b)|before|after|old|new|good|bad|fast|slow|\d+[-_]?(?:gpu|node)s?)");
  const std::string left = FirstMatch(part, Stem(a));
  const std::string right = FirstMatch(part, Stem(b));
  return !left.empty() && !right.empty() && left != right;
}

int NameAffinity(std::string_view a, std::string_view b) {
  static const Pattern token(R"([a-z]+|\d+)");
  const std::string left = Stem(a);
  const std::string right = Stem(b);
  const std::vector<Match> others = token.FindAll(right);
  return static_cast<int>(std::ranges::count_if(token.FindAll(left), [&](const Match& word) {
    return std::ranges::any_of(others, [&](const Match& other) { return other[0] == word[0]; });
  }));
}

void ApplyFileName(Run& segment) {
  static const Pattern gpus(R"((?:^|[^a-z\d])(\d+)[-_]?gpus?(?:$|[^a-z\d]))");
  static const Pattern hosts(R"((?:^|[^a-z\d])(\d+)[-_]?(?:nodes?|hosts?|machines?)(?:$|[^a-z\d]))");
  static const Pattern rank(R"(rank[-_]?(\d+))");
  const std::string& file = segment.files[0];
  const std::string name = Stem(BaseName(file));
  const auto hint = [&](const Pattern& pattern, Measure measure) {
    if (const auto match = pattern.Find(name)) {
      segment.facts.Of<Quantity>().push_back({{measure, 1.0 * match->Int(1)}, {}, Basis::kStated, {file}});
    }
  };
  hint(gpus, Measure::kWorldSize);
  hint(hosts, Measure::kHosts);
  const auto own_rank = rank.Find(name);
  if (!own_rank) return;
  std::vector<Scope*> scopes = segment.facts.Scopes();
  for (RankSteps& timing : segment.series) scopes.push_back(&timing.scope);
  for (Scope* scope : scopes) {
    if (scope->rank < 0 && scope->pid < 0) scope->rank = own_rank->Int(1);
  }
}

bool InOneFolder(std::string_view a, std::string_view b) {
  return a.substr(0, a.size() - BaseName(a).size()) == b.substr(0, b.size() - BaseName(b).size());
}

}  // namespace paceline
