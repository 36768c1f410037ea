#include "probe/party.h"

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

// A guest speaks only of itself and of its own measurements.
bool IsAnswer(const Record& record) {
  return !IsOneOf(record.type, {kProbeMagic, "host", "meeting"}) && !record.type.empty() &&
         std::ranges::all_of(record.type, IsWordChar);
}

}  // namespace

Party::Party(const ProbeOptions& options, Meeting meeting) : own_(options) {
  Record header = Record{std::string(kProbeMagic)}.Add("version", kProbeVersion).Add("hosts", options.hosts);
  if (options.hosts > 1) header.Add("master", options.master).Add("port", options.port);
  if (!options.backend.empty()) header.Add("backend", options.backend);
  if (options.launcher_has_met) header.Add("launcher_has_met", 1);
  AddToProbe(records_.emplace_back(header), {}, probe_);

  std::vector<Guest>& guests = meeting.guests;
  std::set<int> taken = {std::max(0, options.index)};
  for (const Guest& guest : guests) taken.insert(guest.hello.Whole("index"));
  for (int next = 0; Guest & guest : guests) {
    if (guest.hello.Find("index")) continue;
    while (!taken.insert(next).second) ++next;
    guest.hello.Add("index", next);
  }
  std::ranges::stable_sort(guests, {}, [](const Guest& guest) { return guest.hello.Whole("index"); });

  Record own = Record{"meeting"}.Add("result", NameOf(meeting.result)).Add("master", meeting.master_address);
  if (!guests.empty()) own.Add("own", guests[0].channel.OwnAddress()).Add("seen_as", guests[0].hello.Text("master"));
  AddHost(Record{}.Add("name", HostName()).Add("index", std::max(0, options.index)).Add("hosts", options.hosts), own,
          {});
  for (Guest& guest : guests) {
    const Record met = Record{"meeting"}
                           .Add("result", NameOf(Contact::kOk))
                           .Add("master", guest.hello.Text("master"))
                           .Add("own", guest.hello.Text("own"))
                           .Add("seen_as", guest.channel.PeerAddress());
    AddHost(guest.hello, met, std::move(guest.channel));
  }
}

void Party::AddHost(const Record& hello, const Record& meeting, std::optional<Channel> channel) {
  std::string name = ToUtf8(hello.Text("name"), kLongestNameBytes);
  // Containers and cloned machines share their names.
  while (name.empty() || std::ranges::find(probe_.hosts, name, &ProbedHost::name) != probe_.hosts.end())
    name += fmt::format("+{}", hello.Whole("index"));
  records_.push_back(
      Record{"host"}.Add("host", name).Add("index", hello.Whole("index")).Add("hosts", hello.Whole("hosts")));
  AddToProbe(records_.back(), {}, probe_);
  seats_.push_back({std::move(channel)});
  Add(seats_.size() - 1, meeting);
}

void Party::Add(size_t host, Record record) {
  if (record.type == "listening") {
    seats_[host].port = record.Whole("port");
    return;
  }
  record.fields.emplace(record.fields.begin(), "host", probe_.hosts[host].name);
  AddToProbe(records_.emplace_back(std::move(record)), {}, probe_);
}

void Party::Ask(std::chrono::milliseconds wait, const std::function<Records(size_t)>& order_for) {
  const Deadline deadline = In(wait);
  std::vector<std::future<Records>> answers(size());
  for (size_t host = 0; host < size(); ++host) {
    if (IsLost(host)) continue;
    Records order = order_for(host);
    if (order.empty()) order = {{"rest"}};
    order[0].Add("seconds", std::chrono::duration<double>(wait).count());
    answers[host] = std::async(std::launch::async, [this, host, deadline, order = std::move(order)] {
      if (host == 0) return own_.Obey(order);
      SendRecords(*seats_[host].channel, order, deadline);
      return ReceiveRecords(*seats_[host].channel, deadline, kLongestAnswerBytes);
    });
  }
  for (size_t host = 0; host < size(); ++host) {
    try {
      for (Record& record : answers[host].valid() ? answers[host].get() : Records()) {
        if (IsAnswer(record)) Add(host, std::move(record));
      }
    } catch (const Error&) {
      if (host == 0) throw;
      seats_[host].channel.reset();
      Add(host, Record{"meeting"}.Add("result", NameOf(Contact::kLost)));
    }
  }
}

void Party::Dismiss() {
  Records result = records_;
  result.insert(result.begin(), {"result"});
  for (Seat& seat : seats_) {
    try {
      if (seat.channel) SendRecords(*seat.channel, result, In(kMessageWait));
    } catch (const Error&) {
      // It will say that it lost us.
    }
  }
}

std::optional<Records> Follow(const ProbeOptions& options, Channel& leader) {
  Participant participant(options);
  try {
    for (Deadline deadline = In(kMessageWait);;) {
      Records order = ReceiveRecords(leader, deadline, kLongestOrderBytes);
      if (order.empty()) return std::nullopt;
      if (order[0].type == "result") return Records(order.begin() + 1, order.end());
      const auto allowed =
          std::chrono::seconds(static_cast<int>(std::min(order[0].Number("seconds"), kLongestOrderSeconds)));
      deadline = In(allowed + kMessageWait);
      if (order[0].type == "survey") options.tell("Met the first host, which leads the measurements.");
      if (order[0].type != "wait") SendRecords(leader, participant.Obey(order), deadline);
    }
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace paceline
