#pragma once

#include <string>
#include <string_view>

namespace paceline {

// `SIGKILL`, or `signal 40` for one without a name. Numbers are Linux's, wherever the log is read.
std::string SignalName(int number);
// Of `SIGKILL`, or of a shell's `Killed`; 0 if it is neither.
int SignalNumber(std::string_view name);
// Whether a process brings this signal on itself.
bool IsCrashSignal(int number);

}  // namespace paceline
