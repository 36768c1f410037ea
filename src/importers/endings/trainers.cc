// The lines with which trainers close, whether training is complete or they were told to stop.

#include <csignal>

#include "base/text.h"
#include "importers/endings/rules.h"
#include "model/ending_hints.h"

namespace paceline {
namespace {

using enum EventKind;

template <int kSignal>
void EmitSignal(const Line& line, const Match& /*match*/) {
  line.Emit(Event{.kind = kSignalled, .number = kSignal});
}

// Lightning's first process watches those that it started.
void ReadLightningChild(const Line& line, const Match& match) {
  line.ForRank(match.Int(1)).Emit(Event{.kind = kRankExited, .number = match.Int(2)});
}

void ReadLoopEnd(const Line& line, const Match& /*match*/) { line.Emit(EventOf(Hint::kLeavesLoop)); }

void ReadOwnWords(const Line& line, const Match& /*match*/) {
  static const Pattern of_one_part(
      R"((?i)\b(?:epoch|fold|round|stage|phase|step|iter\w*|trial|task)\W{0,3}\d[\d/]*\W{0,4}(?:training|finished|done))");
  if (!ContainsAny(line.text, {"echo ", "print(", "info("}) && !of_one_part.Matches(line.text)) line.Emit(kSaysDone);
}

constexpr EndingRule kRules[] = {
    {"megatron", R"(\[exiting program after receiving SIGTERM)", "", EmitSignal<SIGTERM>},
    {"megatron", R"(\[(?:after training is done\]|exiting program (?:at|after) ))", "", EmitKind<kTrainingDone>},
    {"torchtitan", " - INFO - (?:Training completed$|Sleeping 2 seconds for other ranks to complete)", "",
     EmitKind<kTrainingDone>},
    {"transformers", R"(\{'train_runtime': |Training completed\. Do not forget to share|\*\*\*\*\* train metrics)", "",
     EmitKind<kTrainingDone>},
    {"lightning", "`Trainer.fit` stopped: ", "", EmitKind<kTrainingDone>},
    {"lightning", "Detected KeyboardInterrupt, attempting graceful", "", EmitSignal<SIGINT>},
    {"lightning", R"(\] Received SIGTERM: 15)", "", EmitSignal<SIGTERM>},
    {"lightning", "Child process with PID ",
     R"(\[rank: (\d+)\] Child process with PID \d+ terminated with code (-?\d+))", ReadLightningChild},
    {"fairseq", R"(done training in [\d.]+ seconds)", "", EmitKind<kTrainingDone>},
    {"ultralytics", R"(\d epochs completed in [\d.]+ hours)", "", EmitKind<kTrainingDone>},
    {"detectron2", R"(Total training time: [^(]+\([^)]+ on hooks\))", "", ReadLoopEnd},
    {"trainer", R"((?:Training time|Total training time:) (?:\d+ days?, )?\d+:\d\d:\d\d)", "", EmitKind<kSaysDone>},
    {"mllog", R"("key": "run_stop")", R"("status": "success")", EmitKind<kTrainingDone>},
    {"trainer",
     "[Tt]raining (?:is |has |was )?(?:[Cc]omplete|COMPLETE|[Ff]inished|[Dd]one)|(?:[Ff]inished|[Dd]one) "
     "[Tt]raining|TRAINING "
     "(?:COMPLETE|FINISHED|DONE)",
     R"((?i)(?:^|[^\w ] *|\d )(?:(?:pre-?)?training (?:is |has |was )?(?:completed?|finished|done)|(?:finished|done) training))"
     R"((?: successfully)?(?:[^\w,:]*$|[.!] | (?:in|at|after):? [\dA-Z]))",
     ReadOwnWords},
};

}  // namespace

std::span<const EndingRule> TrainerRules() { return kRules; }

}  // namespace paceline
