#pragma once

#include <span>
#include <string_view>

#include "base/pattern.h"
#include "importers/importer.h"

namespace paceline {

// One line with which a launcher, a scheduler or a trainer reports an end.
struct EndingRule {
  std::string_view format;
  std::string_view trigger;
  std::string_view pattern;  // Empty if the trigger has the groups.
  void (*read)(const Line&, const Match&);
};

std::span<const EndingRule> TorchrunRules();
std::span<const EndingRule> DeepSpeedRules();
std::span<const EndingRule> SlurmRules();
std::span<const EndingRule> OtherSchedulerRules();
std::span<const EndingRule> MpirunRules();
std::span<const EndingRule> ShellRules();
std::span<const EndingRule> InterpreterRules();
std::span<const EndingRule> TrainerRules();

// These give only hints, which the rest of the run must bear out.
std::unique_ptr<Importer> MakeAppendedJobImporter();
std::unique_ptr<Importer> MakeClosingWordsImporter();

template <EventKind kKind>
void EmitKind(const Line& line, const Match& /*match*/) {
  line.Emit(kKind);
}

// For a status that has passed through a shell, which gives a signal as 128 + N and a launcher's -N as 256 - N.
void EmitCommandExit(const Line& line, int status);

}  // namespace paceline
