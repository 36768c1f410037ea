#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/exchange.h"
#include "probe/options.h"

namespace paceline {

constexpr int kExitDone = 0;
constexpr int kExitFindings = 1;  // When --fail-on asks for it, or a probe finds that the job could not start.
constexpr int kExitBadUsage = 2;  // Also where --fail-on cannot be decided.

// What the user knows and the input does not say, by flag: `--params` to `22M`.
using KnownValues = std::map<std::string, std::string>;

struct ReportOptions {
  bool json = false;
  bool markdown = false;
  bool redact = false;
  std::string html;
  std::string json_file;
  std::optional<double> threshold;
  std::vector<std::string> fail_on;
  KnownValues known;
};

struct PredictOptions {
  int hosts = 2;
  int ranks_per_host = 0;  // 0 for as many as the known run has.
  Compression compression = Compression::kNone;
  bool fixes = false;
};

struct ProbeRequest {
  ProbeOptions probe;
  std::map<std::string, std::string> place;  // torchrun's flags.
  std::string out;
};

struct LaunchOptions;
struct TuneOptions;

// For `run --tuned`. It says what it applies, and throws Error.
void ApplyTunedFile(const std::string& path, bool redacts, LaunchOptions& options);

// Exits as the user's command did.
[[noreturn]] void RunCommand(LaunchOptions options, const ReportOptions& output);

// Each returns the exit status, or throws Error.
int DiagnoseCommand(const std::vector<std::string>& paths, const ReportOptions& options);
int CompareCommand(const std::string& baseline, const std::string& other, const ReportOptions& options);
// With no path, of the newest running job.
int TopCommand(const std::string& path, bool once, const ReportOptions& options);
int PredictCommand(const std::vector<std::string>& paths, const PredictOptions& options, const ReportOptions& output);
int ExportCommand(const std::vector<std::string>& paths, const std::string& out, bool redact);
int ProbeCommand(const std::vector<std::string>& paths, ProbeRequest request, const ReportOptions& options);
int TuneCommand(TuneOptions options, bool json);
int ExplainCommand(const std::string& id, bool json, bool markdown);

}  // namespace paceline
