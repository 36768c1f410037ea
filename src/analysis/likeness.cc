#include "analysis/likeness.h"

#include <algorithm>
#include <set>

#include "base/pattern.h"
#include "base/statistics.h"
#include "base/text.h"

namespace paceline {
namespace {

constexpr double kSameModelTolerance = 0.1;  // People round a model's size.

// `ResNet-50` is `resnet50`.
std::string PlainName(std::string_view model) {
  std::string name = Lower(model);
  std::erase_if(name, [](char c) { return Contains(" -_", {&c, 1}); });
  return name;
}

// Two inputs may name one model more or less fully.
bool NamesDiffer(std::string_view a, std::string_view b) {
  const std::string one = PlainName(a);
  const std::string other = PlainName(b);
  return !Contains(one, other) && !Contains(other, one);
}

// The family and size of a well-known model in a path, such as `resnet50` or `llama2-7b`. Empty if there is none.
std::string ModelIn(std::string_view path) {
  static const Pattern model(
      R"((?:^|[^a-z])((?:resnet|resnext|vgg|densenet|mobilenet|efficientnet|convnext|alexnet|vit|deit|swin|unet|yolo)"
      R"(|bert|roberta|gpt|llama|qwen|mistral|mixtral|gemma|bloom|t5|whisper|wav2vec|dlrm)(?:v?\d+(?:\.\d+)?)?)"
      R"((?:[-_]?(?:\d+(?:\.\d+)?[bm]|tiny|small|base|medium|large|xl))?)(?:$|[^a-z\d]))");
  // Other numbers after a dash may as well count GPUs or attempts.
  static const Pattern depth(R"(resnex?t[-_]?(?:18|34|50|101|152))");
  const std::string name = Lower(path);
  if (const auto deep = depth.Find(name)) return deep->Text(0);
  const std::vector<Match> found = model.FindAll(name);
  return found.empty() ? "" : found.back().Text(1);
}

bool StateDifferentModels(const Run& a, const Run& b) {
  const std::string_view one = a.facts.Value(kModel);
  const std::string_view other = b.facts.Value(kModel);
  const Fact<Quantity>* size = a.facts.Find(Measure::kParameters);
  const Fact<Quantity>* other_size = b.facts.Find(Measure::kParameters);
  const bool sizes_differ = size != nullptr && other_size != nullptr &&
                            !Near(size->value.value, other_size->value.value, kSameModelTolerance);
  if (a.IsTableRow() && b.IsTableRow())
    return one.empty() == other.empty() && (PlainName(one) != PlainName(other) || sizes_differ);
  // A rank of a split model may count only its own share.
  if (sizes_differ &&
      !(a.world_size && b.world_size && a.world_size != b.world_size &&
        Near(size->value.value * *a.world_size, other_size->value.value * *b.world_size, kSameModelTolerance)))
    return true;
  // A path may be each run's own checkpoint.
  if (Contains(one, "/") || Contains(other, "/")) return NamesDiffer(ModelIn(one), ModelIn(other));
  return NamesDiffer(one, other);
}

std::set<std::string> WordsOfLine(const RankSteps& steps) {
  static const Pattern word("[A-Za-z][A-Za-z_.]+[A-Za-z]");
  std::set<std::string> words;
  for (const Match& match : word.FindAll(steps.source.text)) words.insert(Lower(match[0]));
  return words;
}

bool ComeFromDifferentPrograms(const RankSteps& a, const RankSteps& b) {
  constexpr size_t kFewestWords = 5;
  const auto is_trainer = [](const RankSteps& steps) {
    return IsOneOf(steps.name,
                   {"megatron", "torchtitan", "fairseq", "timm", "imagenet", "detectron2", "maskrcnn", "openmmlab"});
  };
  // These also write their figures as JSON.
  const auto is_console = [&](const RankSteps& steps) {
    return is_trainer(steps) || steps.clock == StepClock::kBar ||
           (steps.name == "loop" && !Contains(steps.source.text, "\""));
  };
  if (a.name != b.name) return (is_trainer(a) || is_trainer(b)) && is_console(a) && is_console(b);
  if (a.name != "loop") return false;
  const std::set<std::string> one = WordsOfLine(a);
  const std::set<std::string> other = WordsOfLine(b);
  const auto shared = std::ranges::count_if(one, [&](const std::string& word) { return other.contains(word); });
  const size_t fewest = std::min(one.size(), other.size());
  return fewest >= kFewestWords && 5 * static_cast<size_t>(shared) <= 3 * fewest;
}

}  // namespace

std::optional<std::string_view> WhyUnlike(const Run& a, const Run& b, bool paired_by_user) {
  if (StateDifferentModels(a, b)) return "they train different models";
  if (paired_by_user || a.label || b.label || a.files == b.files) return std::nullopt;
  if (!a.facts.Value(kModel).empty() && a.facts.Value(kModel) == b.facts.Value(kModel)) return std::nullopt;
  const auto model_of = [](const Run& run) {
    const std::string stated = ModelIn(run.facts.Value(kModel));
    return stated.empty() ? ModelIn(run.files[0]) : stated;
  };
  if (NamesDiffer(model_of(a), model_of(b))) return "their files are named for different models";
  if (a.launch() != nullptr && b.launch() != nullptr && a.launch()->value.script == b.launch()->value.script)
    return std::nullopt;
  const RankSteps* one = a.MainSteps();
  const RankSteps* other = b.MainSteps();
  if (one != nullptr && other != nullptr && ComeFromDifferentPrograms(*one, *other))
    return "different programs wrote their logs";
  return std::nullopt;
}

}  // namespace paceline
