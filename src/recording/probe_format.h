#pragma once

#include <string_view>

#include "model/probe.h"
#include "recording/format.h"

// The file of `paceline probe`, in the lines of format.h. docs/formats.md describes its records.

namespace paceline {

constexpr std::string_view kProbeMagic = "paceline-probe";
constexpr int kProbeVersion = 1;
constexpr int kMostProbedHosts = 256;

// Ignores a record that it does not know, or that names a host with no earlier `host` record. If there is no room for
// the record, returns how many of its type are kept, and otherwise 0.
size_t AddToProbe(const Record& record, const Source& source, Probe& probe);
Probe ToProbe(const std::vector<Record>& records);

}  // namespace paceline
