#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <thread>

#include "analysis/over_time/live_status.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/screen.h"
#include "diagnosis/diagnose.h"
#include "ingest/folder_follower.h"
#include "ingest/runs.h"
#include "launch/live_folders.h"
#include "recording/writer_lock.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kShortestPeriod = 1000ms;
constexpr auto kLongestPeriod = 2000ms;  // With the recorder's and the sender's delays, the view is then 5 s behind.
constexpr double kCpuShare = 0.01;
constexpr auto kLongestGap = 15s;

struct View {
  Ending ending = Ending::kUnknown;
  std::vector<ViewBlock> blocks;
  std::string line;
  std::string state;  // Differs whenever the line is worth printing again.
  std::chrono::milliseconds period = kShortestPeriod;
};

fs::path AwaitFolder(const std::string& path, bool once) {
  if (path.empty()) {
    if (const std::optional<fs::path> running = FindRunningFolder()) return *running;
    throw Error("no recorded job is running on this host. Start one with `paceline run -- COMMAND`, or name a folder.");
  }
  if (std::error_code ignored; !fs::is_directory(path, ignored))
    throw Error(fmt::format("{} is not a folder. Give the one that `paceline run` made.", path));
  for (bool is_first = true;; is_first = false) {
    if (const std::optional<fs::path> folder = FindRunFolderIn(path)) return *folder;
    if (once) throw Error(fmt::format("{} holds no recording.", path));
    if (is_first) fmt::print(stderr, "paceline: waiting for a rank to report in {}.\n", Printable(path));
    std::this_thread::sleep_for(kShortestPeriod);
  }
}

View Look(FolderFollower& follower) {
  const std::clock_t start = std::clock();
  std::vector<InputSummary> inputs;
  RunSet runs = MakeRuns(follower.Read(inputs), {});
  // One command may run several jobs in turn, and a launcher may restart its ranks.
  const auto is_running = [](const Run& run) { return run.facts.Has(EventKind::kStillRunning); };
  if (std::ranges::any_of(runs.runs, is_running)) std::erase_if(runs.runs, std::not_fn(is_running));
  const Study study = MakeStudy(std::move(runs));
  const Report report = Diagnose(study);
  for (size_t index = study.runs.size(); index-- > 0;) {
    const std::optional<LiveStatus> status = LiveStatusOf(study.runs[index]);
    if (!status) continue;
    const RunSummary& run = report.runs[index];
    View view{run.outcome.ending, RenderLiveView(report, run, *status), RenderLiveLine(report, run, *status),
              fmt::format("{} {} {:.0f}", static_cast<int>(run.outcome.ending), status->steps,
                          std::floor(status->idle_seconds / 10))};
    for (const Finding& finding : report.findings) view.state += finding.id;
    const std::chrono::duration<double> cost(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    view.period =
        std::clamp(std::chrono::ceil<std::chrono::milliseconds>(cost / kCpuShare), kShortestPeriod, kLongestPeriod);
    return view;
  }
  const auto unreadable = std::ranges::find_if(inputs, &InputSummary::unreadable);
  if (unreadable != inputs.end())
    throw Error(fmt::format("cannot read {}: {}.", unreadable->path, *unreadable->skipped));
  // A rank may have made its file, and written nothing yet.
  const bool is_live = std::ranges::any_of(inputs, HasLiveWriter, &InputSummary::path);
  return {.ending = is_live ? Ending::kRunning : Ending::kUnknown, .blocks = {{"No rank has reported.\n"}}};
}

}  // namespace

int TopCommand(const std::string& path, bool once, const ReportOptions& options) {
  const fs::path folder = AwaitFolder(path, once || options.json);
  if (options.json) return DiagnoseCommand({folder.string()}, options);
  FolderFollower follower(folder);
  View view = Look(follower);
  std::optional<Screen> screen;
  if (!once && view.ending == Ending::kRunning && Screen::IsAvailable()) screen.emplace();
  const bool prints_lines = !once && !screen;
  std::string last_state;
  for (Clock::time_point last_life; !once; view = Look(follower)) {
    if (view.ending == Ending::kRunning) last_life = Clock::now();
    // Between its ranks' end and their status, or their restart, a job's outcome is unknown.
    const bool is_over =
        view.ending != Ending::kRunning &&
        (view.ending != Ending::kUnknown || last_life == Clock::time_point() || Clock::now() > last_life + kLongestGap);
    if (prints_lines && std::exchange(last_state, view.state) != view.state) Print(view.line);
    if (is_over) break;
    if (screen && !screen->Show(view.blocks, view.period)) return kExitDone;
    if (!screen) std::this_thread::sleep_for(view.period);
  }
  screen.reset();
  if (prints_lines) return kExitDone;
  for (const ViewBlock& block : view.blocks) Print(block.text);
  return kExitDone;
}

}  // namespace paceline
