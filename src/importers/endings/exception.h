#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "importers/importer.h"

namespace paceline {

struct Exception {
  std::string type;  // Without its module. Empty for an error that is no exception.
  std::string message;

  std::string Describe() const { return message.empty() ? type : type + ": " + message; }
};

// Reads `module.Class: message`. Only a name such as `ValueError` is taken, unless the line `ends_frames`.
std::optional<Exception> ParseException(std::string_view text, bool ends_frames);
ExceptionOrigin OriginOf(const Exception& exception);
// Whether it only passes on another process's exception, whose traceback follows.
bool IsWrapper(const Exception& exception);
// An exception that reports a signal or another process's exit becomes that event.
void EmitException(const Line& line, const Exception& exception, Traceback traceback, int local_rank = -1);

}  // namespace paceline
