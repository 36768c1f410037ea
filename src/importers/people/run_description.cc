#include "importers/people/run_description.h"

#include <algorithm>
#include <set>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/option_names.h"
#include "importers/progress/labelled_numbers.h"

namespace paceline {
namespace {

std::optional<double> CountOf(std::string_view word) {
  constexpr std::array<std::string_view, 8> kWords = {"one", "two", "three", "four", "five", "six", "seven", "eight"};
  const std::string lower = Lower(word);
  if (lower == "single") return 1;
  if (lower == "dual") return 2;
  const auto* found = std::ranges::find(kWords, lower);
  return found == kWords.end() ? ParseNumber(word) : static_cast<double>(found - kWords.begin() + 1);
}

std::vector<Quantity> ReadHostSlots(std::string_view text) {
  static const Pattern slots(R"((?:^|[\s,])([A-Za-z][\w.-]*|\d+(?:\.\d+){3}):(\d{1,2})\b)");
  std::set<std::string_view> hosts;
  double ranks = 0;
  for (const Match& match : slots.FindAll(text)) {
    if (IsOneOf(match[1], {"cuda", "gpu"})) continue;
    hosts.insert(match[1]);
    ranks += match.Int(2);
  }
  if (ranks <= 0) return {};
  return {{Measure::kWorldSize, ranks}, {Measure::kHosts, static_cast<double>(hosts.size())}};
}

void EmitSwitches(const Line& line, std::string_view text) {
  static const Pattern mention(
      R"((?i)(\bno |without |w/o |non-|disabled? )?(sync[_ -]?(?:bn|batch_?norm)|find_unused_parameters|detect_anomaly|anomaly detection|\bamp\b))"
      R"((?:[ =:]+(off|false|disabled|removed))?)");
  static const Pattern plain_batch_norm(R"((?i)(?:^|[\s(])(?:BN|BatchNorm(?:2d)?)\b)");
  const std::vector<Match> mentions = mention.FindAll(text);
  for (const Match& match : mentions) {
    const std::string_view name = ToLower(match[2][0]) == 's' ? kSyncBatchNorm : match[2];
    EmitOption(line, name, match[1].empty() && match[3].empty() ? "true" : "false", Basis::kStated);
  }
  static const Pattern offload(
      R"((?i)(\bno |without |w/o |non-|disabl\w+ )?(?:(?:cpu|nvme|optimizer|zero)[ _-])*offload\w*(?:[ =:]+(off|false|disabled|none))?)");
  static const Pattern data_parallel(R"((?:^|[^\w])DataParallel\b)");
  if (const auto match = offload.Find(text); match && (*match)[1].empty() && (*match)[2].empty())
    line.Emit(EventKind::kOptimizerOffloaded, Basis::kStated);
  if (data_parallel.Matches(text) && !Contains(Lower(text), "distributed"))
    line.Emit(EventKind::kUsesDataParallel, Basis::kStated);
  if (Contains(text, "device_map")) line.Emit(EventKind::kUsesDeviceMap, Basis::kStated);
  if (mentions.empty() && plain_batch_norm.Matches(text)) EmitOption(line, kSyncBatchNorm, "false", Basis::kStated);
}

}  // namespace

std::vector<Quantity> ReadScale(std::string_view text) {
  static const std::string kCount =
      R"((?i)(?:^|[^a-z\d.=]|x)([1-9]\d{0,3}|single|dual|one|two|three|four|five|six|seven|eight))";
  static const Pattern hosts(kCount + R"([ -]?(?:nodes?|machines?|hosts?|servers?|instances?))");
  // `4 TITAN Xp`, `two A100s`, `3 3090`.
  static const std::string kCard =
      R"((?:(?:NVIDIA |GeForce |Tesla )*(?:(?:RTX|GTX) ?A?\d+\w*|TITAN ?(?:Xp?|V|RTX)?|[AHVPB][1-8]00(?:-?\d+GB?)?s?|A[456]000s?)"
      R"(|A[134]0G?s?|T4s?|L40?s?|[1-5]0[6-9]0(?: ?ti)?s?)\b))";
  static const Pattern gpus(kCount +
                            R"((?:[ -]?(?:x ?)?(?:[A-Z]*\d{2,4}\w* )?(?:gpus?|cards?|ranks|proc(?:s|ess|esses)\b))"
                            R"(| ?[x*] ?(?:RTX|GTX|[AHVTPL]\d|\d{4})| )" +
                            kCard + R"((?: gpus?| cards?)?)( each| ?/ ?node| per (?:node|machine|host|server))?)");
  static const Pattern product(R"(^\s*(\d{1,3}) ?(?:x|×|\*) ?(\d{1,2})\b)");
  const auto host_count = hosts.Find(text);
  const auto gpu_count = gpus.Find(text);
  if (const auto both = host_count ? std::nullopt : product.Find(text)) {
    return {{Measure::kHosts, 1.0 * both->Int(1)}, {Measure::kRanksPerHost, 1.0 * both->Int(2)}};
  }
  std::vector<Quantity> scale;
  if (host_count) scale.push_back({Measure::kHosts, CountOf((*host_count)[1]).value_or(1)});
  if (gpu_count) {
    const bool is_product = host_count && StartsWithAny(Trim(host_count->rest), {"x", "*", "×"});
    const bool per_host = !(*gpu_count)[2].empty() || is_product || (host_count && Contains(host_count->rest, "each"));
    scale.push_back({per_host ? Measure::kRanksPerHost : Measure::kWorldSize, CountOf((*gpu_count)[1]).value_or(1)});
  }
  return scale.empty() ? ReadHostSlots(text) : scale;
}

void EmitRunDescription(const Line& line, std::string_view text) {
  static const Pattern version(
      R"((?i)\b(py-?torch|torch|nccl|cuda|lightning|transformers|deepspeed)[ =v-]*(\d+\.\d+[\w.+]*))");
  static const Pattern backend(R"((?i)\b(nccl|gloo)(?:$|[^_\w]))");
  static const Pattern assignment(R"(([A-Za-z_]\w*) ?= ?([\w.^,-]*\w))");
  static const Pattern batch(R"((?i)\b(?:batch(?: size)?|bs) (\d+)\b)");
  static const Pattern precision(R"((?i)\b(fp32|fp16|bf16|tf32)\b)");
  for (const Quantity& quantity : ReadScale(text)) line.Emit(quantity, Basis::kStated);
  if (Contains(Lower(text), "gpu")) line.Emit(EventKind::kUsesGpu, Basis::kStated);
  for (const Match& match : version.FindAll(text)) {
    const std::string name = Lower(match[1]);
    const std::string key = name.ends_with("torch") ? std::string(kTorch)
                            : name == "nccl"        ? std::string(kNccl)
                            : name == "cuda"        ? "CUDA"
                                                    : name;
    line.Emit(Setting{SettingKind::kVersion, key, match.Text(2)}, Basis::kStated);
  }
  if (const auto match = backend.Find(text)) EmitOption(line, kBackend, (*match)[1], Basis::kStated);
  if (const auto match = batch.Find(text)) EmitOption(line, "batch_size", (*match)[1], Basis::kStated);
  if (const auto match = precision.Find(text)) EmitOption(line, kPrecision, (*match)[1], Basis::kStated);
  for (const Match& match : assignment.FindAll(text)) {
    if (!EmitVariable(line, match[1], match[2], Basis::kStated))
      EmitAnyOption(line, match[1], match[2], Basis::kStated);
  }
  EmitSwitches(line, text);
}

std::optional<Quantity> ReadSpeed(std::string_view text) {
  static const Pattern speed(
      R"((\d[\d.,:]*(?: ?[a-z]{1,7} ?\d+)*) ?([A-Za-z]*)(?: ?/ ?| per | an? | each )([A-Za-z]+))");
  for (const Match& match : speed.FindAll(text)) {
    const uint32_t above = MeaningOf(match[2]);
    const uint32_t below = MeaningOf(match[3]);
    const std::optional<double> value = match.Number(1);
    if ((below & kMeansSeconds) && value > 0) {
      if (above & kMeansSamples) return Quantity{Measure::kSamplesPerSecond, *value};
      if ((above & kMeansStep) || IsOneOf(match[2], {"steps", "iters", "its", "batches", "iterations"})) {
        return Quantity{Measure::kStepSeconds, 1 / *value};
      }
    }
    const std::optional<double> seconds = ParseSeconds(match.Text(1) + " " + match.Text(2));
    if (seconds > 0 && (below & kMeansStep)) return Quantity{Measure::kStepSeconds, *seconds};
    if (seconds > 0 && (below & kMeansEpoch)) return Quantity{Measure::kEpochSeconds, *seconds};
  }
  return std::nullopt;
}

}  // namespace paceline
