#include "tune/host_group.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "control/secrets.h"
#include "launch/gathering.h"
#include "tune/messages.h"
#include "tune/search.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr auto kGreetingWait = 2s;

}  // namespace

HostGroup::HostGroup() : token_(RandomName(kTokenDigits)) {
  try {
    listener_.emplace().Open();
  } catch (const Error&) {
    listener_.reset();  // A host with no network can still tune itself.
  }
}

std::string HostGroup::invitation() const { return fmt::format("{}:{}", listener_ ? listener_->port() : 0, token_); }

void HostGroup::Open() {
  if (!listener_) return;
  server_.emplace(*listener_, [this](Channel channel, const std::atomic<bool>& /*stopping*/) {
    if (channel.Receive(In(kGreetingWait), kTokenDigits) != token_) return;
    Record hello = Receive(channel, kGreetingWait);
    if (hello.type != "hello" || hello.Whole("protocol") != kTuneProtocol) return;
    const std::lock_guard lock(mutex_);
    arrivals_.push_back({std::move(channel), std::move(hello)});
  });
}

void HostGroup::Admit() {
  const std::lock_guard lock(mutex_);
  hosts_.splice(hosts_.end(), arrivals_);
}

// A lost host does not keep the others from their turn, so that each channel stays in step.
template <typename Action>
void HostGroup::ForEach(Action action) {
  std::string reason;
  for (Host& host : hosts_) {
    try {
      if (!host.is_lost) action(host);
    } catch (const Error& error) {
      host.is_lost = true;
      reason = fmt::format("{} was lost: {}", ToUtf8(host.hello.Text("name")), error.what());
    }
  }
  if (!reason.empty()) throw TuningStopped(reason);
}

std::vector<TrialStatus> HostGroup::Ask(const Record& order) {
  Admit();
  std::vector<TrialStatus> statuses;
  std::string stop;
  ForEach([&](Host& host) {
    host.is_in_trial = true;
    Send(host.channel, order);
    const Record answer = Receive(host.channel, kTrialEndWait);
    const std::string where = " on " + ToUtf8(host.hello.Text("name"));
    statuses.emplace_back(ToTrialStatus(answer)).detail += where;
    if (!answer.Text("stop").empty()) stop = ToUtf8(answer.Text("stop")) + where;
  });
  if (!stop.empty()) throw TuningStopped(stop);
  return statuses;
}

void HostGroup::Start(const TrialOrder& order, const TunedSettings& best) {
  Ask(ToRecord(order).Add("best", FormatSettings(best)));
}

std::vector<TrialStatus> HostGroup::Statuses() { return Ask({"status"}); }

void HostGroup::End(const std::filesystem::path& folder, const std::function<void()>& meanwhile) {
  Admit();
  ForEach([](Host& host) {
    if (host.is_in_trial) Send(host.channel, {"end"});
  });
  meanwhile();
  ForEach([&](Host& host) {
    if (std::exchange(host.is_in_trial, false)) ReceiveRecordings(host.channel, folder);
  });
}

void HostGroup::Finish(const TuneResult& result) {
  Record record = Record{"result"}
                      .Add("settings", FormatSettings(result.settings))
                      .Add("speedup", result.speedup)
                      .Add("failure", result.failure);
  for (const auto& [key, value] : result.job) record.Add("job." + key, value);
  Admit();
  try {
    ForEach([&](Host& host) {
      Send(host.channel, record);
      host.channel.Send(result.text, In(kTuneMessageWait));
      host.channel.Send(result.json, In(kTuneMessageWait));
    });
  } catch (const TuningStopped&) {
    // That host says that it lost us, and keeps the best settings that it has heard of.
  }
}

bool HostGroup::AllAllowLossy() const {
  return std::ranges::all_of(hosts_, [](const Host& host) { return host.hello.Whole("lossy") != 0; });
}

bool HostGroup::AreAllOn(const std::string& network) const {
  return std::ranges::all_of(
      hosts_, [&](const Host& host) { return std::ranges::count(Words(host.hello.Text("networks")), network) > 0; });
}

}  // namespace paceline
