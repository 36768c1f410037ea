#include "tune/worker.h"

#include <fmt/core.h>

#include "base/text.h"
#include "host/host_facts.h"
#include "tune/messages.h"
#include "tune/networks.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestSilence = 3 * kTrialEndWait;  // The coordinator may be waiting for other hosts.
constexpr auto kBudgetSlack = 5s;                    // So that the coordinator's clock usually decides.

TuneResult ReceiveResult(const Record& record, Channel& channel) {
  TuneResult result{ParseSettings(record.Text("settings")), record.Number("speedup")};
  for (const auto& [key, value] : record.fields) {
    if (key.starts_with("job.")) result.job[ToUtf8(After(key, "."))] = ToUtf8(value);
  }
  result.failure = record.Text("failure");
  result.text = channel.Receive(In(kTuneMessageWait));
  result.json = channel.Receive(In(kTuneMessageWait));
  return result;
}

}  // namespace

TuneResult Follow(const TuneOptions& options, const Invitation& invitation, std::unique_ptr<LocalTrial> trial,
                  Deadline end_of_budget) {
  const std::filesystem::path home = trial->folder().parent_path();
  TuneResult best;
  try {
    Channel channel = invitation.Accept();
    Send(channel, Record{"hello"}
                      .Add("protocol", kTuneProtocol)
                      .Add("name", HostName())
                      .Add("lossy", options.allows_lossy ? 1 : 0)
                      .Add("networks", Join(OwnNetworks(), " ")));
    options.tell(fmt::format("Joined {}, which chooses the trials.", invitation.host));
    std::string stop;
    for (Deadline deadline = In(kLongestSilence);;) {
      if (stop.empty() && (options.is_interrupted() || HasPassed(end_of_budget + kBudgetSlack))) {
        stop = options.is_interrupted() ? "it was interrupted" : "the budget ran out";
        deadline = In(kTuneMessageWait);
      }
      if (!channel.HasInput(In(100ms)) && !HasPassed(deadline)) continue;
      const Record order = Receive(channel, HasPassed(deadline) ? 0s : kTuneMessageWait);
      deadline = In(kLongestSilence);
      if (order.type == "result") return ReceiveResult(order, channel);
      if (order.type == "end") {
        trial->End();
        SendRecordings(channel, trial->folder());
        continue;
      }
      if (order.type == "trial") {
        const TrialOrder next = ToOrder(order);
        if (EffectOf(next.settings) == Effect::kLossy && !options.allows_lossy)
          throw Error("it asked for a lossy trial");
        best.settings = ParseSettings(order.Text("best"));
        options.tell(fmt::format("Trial {}: {}.", next.number,
                                 next.settings.empty() ? "no settings" : FormatSettings(next.settings)));
        trial->End();
        trial = std::make_unique<LocalTrial>(options, home, next, kNoInvitation);
      }
      Send(channel, ToRecord(trial->Status()).Add("stop", stop));
    }
  } catch (const Error& error) {
    best.failure =
        fmt::format("lost {}, which chooses the trials: {}. If that host wrote a tuned.json, use its file on all hosts",
                    invitation.host, error.what());
    return best;
  }
}

}  // namespace paceline
