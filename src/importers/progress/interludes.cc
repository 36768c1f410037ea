#include "importers/registry.h"

namespace paceline {
namespace {

std::string_view Read(const Line& line, const Triggered& triggered) {
  for (const int trigger : triggered) line.Emit(trigger == 0 ? EventKind::kSaves : EventKind::kEvaluates);
  return kNotMine;
}

}  // namespace

// Lines that say that the loop saves or evaluates. They count only where a step beside them took long.
std::unique_ptr<Importer> MakeInterludeImporter() {
  return MakeImporter(
      {R"((?:[Ss]aving|[Ss]aved) (?:\w+ ){0,2}(?:[Cc]heckpoint|ckpt|model|state|weights)|[Cc]heckpoint saved)",
       R"(Running [Ee]valuation|[Ee]valuating|[Vv]alidating|[Vv]alidation (?:loss|result)|Evaluation result|val loss|valid_loss|'eval_loss'|'loss/eval')"},
      Read);
}

}  // namespace paceline
