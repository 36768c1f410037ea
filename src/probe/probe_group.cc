#include "probe/probe_group.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <set>

#include "base/text.h"
#include "host/host_facts.h"
#include "recording/probe_format.h"

namespace paceline {
namespace {

using namespace std::chrono_literals;

constexpr auto kMessageWait = 10s;
constexpr double kLongestOrderSeconds = 3600;
constexpr size_t kLongestNameBytes = 64;

// A worker may send its own measurements, but not the records that define the probe's hosts.
bool IsAnswer(const Record& record) {
  return !IsOneOf(record.type, {kProbeMagic, "host", "meeting"}) && !record.type.empty() &&
         std::ranges::all_of(record.type, IsWordChar);
}

}  // namespace

ProbeGroup::ProbeGroup(const ProbeOptions& options, Rendezvous rendezvous) : own_(options) {
  Record header = Record{std::string(kProbeMagic)}.Add("version", kProbeVersion).Add("hosts", options.hosts);
  if (options.hosts > 1) header.Add("master", options.master).Add("port", options.port);
  if (!options.backend.empty()) header.Add("backend", options.backend);
  if (options.launcher_has_met) header.Add("launcher_has_met", 1);
  AddToProbe(records_.emplace_back(header), {}, probe_);

  std::vector<Worker>& workers = rendezvous.workers;
  std::set<int> taken = {std::max(0, options.index)};
  for (const Worker& worker : workers) taken.insert(worker.hello.Whole("index"));
  for (int next = 0; Worker & worker : workers) {
    if (worker.hello.Find("index")) continue;
    while (!taken.insert(next).second) ++next;
    worker.hello.Add("index", next);
  }
  std::ranges::stable_sort(workers, {}, [](const Worker& worker) { return worker.hello.Whole("index"); });

  Record own = Record{"meeting"}.Add("result", NameOf(rendezvous.result)).Add("master", rendezvous.master_address);
  if (!workers.empty()) own.Add("own", workers[0].channel.OwnAddress()).Add("seen_as", workers[0].hello.Text("master"));
  AddHost(Record{}.Add("name", HostName()).Add("index", std::max(0, options.index)).Add("hosts", options.hosts), own,
          {});
  for (Worker& worker : workers) {
    const Record joined = Record{"meeting"}
                              .Add("result", NameOf(Contact::kOk))
                              .Add("master", worker.hello.Text("master"))
                              .Add("own", worker.hello.Text("own"))
                              .Add("seen_as", worker.channel.PeerAddress());
    AddHost(worker.hello, joined, std::move(worker.channel));
  }
}

void ProbeGroup::AddHost(const Record& hello, const Record& rendezvous, std::optional<Channel> channel) {
  std::string name = ToUtf8(hello.Text("name"), kLongestNameBytes);
  // Containers and cloned machines share their names.
  while (name.empty() || std::ranges::find(probe_.hosts, name, &ProbedHost::name) != probe_.hosts.end())
    name += fmt::format("+{}", hello.Whole("index"));
  records_.push_back(
      Record{"host"}.Add("host", name).Add("index", hello.Whole("index")).Add("hosts", hello.Whole("hosts")));
  AddToProbe(records_.back(), {}, probe_);
  slots_.push_back({std::move(channel)});
  Add(slots_.size() - 1, rendezvous);
}

void ProbeGroup::Add(size_t host, Record record) {
  if (record.type == "listening") {
    slots_[host].port = record.Whole("port");
    return;
  }
  record.fields.emplace(record.fields.begin(), "host", probe_.hosts[host].name);
  AddToProbe(records_.emplace_back(std::move(record)), {}, probe_);
}

void ProbeGroup::Ask(std::chrono::milliseconds wait, const std::function<Records(size_t)>& order_for) {
  const Deadline deadline = In(wait);
  std::vector<std::future<Records>> answers(size());
  for (size_t host = 0; host < size(); ++host) {
    if (IsLost(host)) continue;
    Records order = order_for(host);
    if (order.empty()) order = {{"rest"}};
    order[0].Add("seconds", std::chrono::duration<double>(wait).count());
    answers[host] = std::async(std::launch::async, [this, host, deadline, order = std::move(order)] {
      if (host == 0) return own_.Obey(order);
      SendRecords(*slots_[host].channel, order, deadline);
      return ReceiveRecords(*slots_[host].channel, deadline, kLongestAnswerBytes);
    });
  }
  for (size_t host = 0; host < size(); ++host) {
    try {
      for (Record& record : answers[host].valid() ? answers[host].get() : Records()) {
        if (IsAnswer(record)) Add(host, std::move(record));
      }
    } catch (const Error&) {
      if (host == 0) throw;
      slots_[host].channel.reset();
      Add(host, Record{"meeting"}.Add("result", NameOf(Contact::kLost)));
    }
  }
}

void ProbeGroup::SendResult() {
  Records result = records_;
  result.insert(result.begin(), {"result"});
  for (Slot& slot : slots_) {
    try {
      if (slot.channel) SendRecords(*slot.channel, result, In(kMessageWait));
    } catch (const Error&) {
      // It will say that it lost us.
    }
  }
}

std::optional<Records> Follow(const ProbeOptions& options, Channel& coordinator) {
  Participant participant(options);
  try {
    for (Deadline deadline = In(kMessageWait);;) {
      Records order = ReceiveRecords(coordinator, deadline, kLongestOrderBytes);
      if (order.empty()) return std::nullopt;
      if (order[0].type == "result") return Records(order.begin() + 1, order.end());
      const auto allowed =
          std::chrono::seconds(static_cast<int>(std::min(order[0].Number("seconds"), kLongestOrderSeconds)));
      deadline = In(allowed + kMessageWait);
      if (order[0].type == "survey") options.tell("Joined the first host, which coordinates the measurements.");
      if (order[0].type != "wait") SendRecords(coordinator, participant.Obey(order), deadline);
    }
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace paceline
