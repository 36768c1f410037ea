#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/byte_source.h"
#include "importers/scanner.h"
#include "model/fact.h"

// The files of experiment trackers. Each is of one run. What they store of the environment is never read.

namespace paceline {

constexpr std::string_view kTensorBoard = "tensorboard";
constexpr std::string_view kWandb = "wandb";

bool LooksLikeEvents(std::string_view head);
// Its formats are empty if the file times no steps.
ScanResult ReadEvents(ByteSource& source, FactSink& sink);

bool LooksLikeWandbFile(std::string_view head);
// The console output in a `.wandb` file goes to `console` as a log's would, and the rest to `sink`.
ScanResult ReadWandbFile(ByteSource& source, FactSink& console, FactSink& sink);
// Only that output. The source must outlive the result.
std::unique_ptr<ByteSource> OpenWandbConsole(ByteSource& source);

// `config.yaml`, `wandb-metadata.json` and `wandb-summary.json`. Reading throws Error if one is too large.
bool IsWandbText(std::string_view name, std::string_view head);
ScanResult ReadWandbText(std::string_view name, ByteSource& source, FactSink& sink);

}  // namespace paceline
