#include "probe/participant.h"

#include <algorithm>
#include <future>

#include "analysis/interface_plan.h"
#include "base/text.h"
#include "host/host_facts.h"
#include "host/interfaces.h"
#include "probe/survey.h"
#include "recording/probe_format.h"

namespace paceline {
namespace {

constexpr size_t kMostDials = 256;

Peer ToPeer(const std::string& key, const Record& record) {
  return {key, record.String("to"), record.String("address"), record.Whole("port")};
}

}  // namespace

Participant::Participant(const ProbeOptions& options)
    : options_(options), gpus_(VisibleGpus()), torch_(options, gpus_) {}

Records Participant::Obey(const Records& order) {
  const std::string& word = order[0].type;
  if (word == "survey") return SurveyHost(gpus_, options_.ranks);
  if (word == "torch") return torch_.Describe();
  if (word == "listen") {
    key_ = order[0].Text("key");
    return {Record{"listening"}.Add("port", service_.emplace(key_, order[0].String("name")).port())};
  }
  if (word == "reach") return TryAddresses(order);
  if (word == "link" || word == "card") return Measure(order[0]);
  if (word == "trial") return AllReduce(order);
  return {};
}

Records Participant::TryAddresses(const Records& order) const {
  const HostNetwork own{ListAddresses()};
  std::vector<std::future<Record>> attempts;
  for (size_t i = 1; i < std::min(order.size(), kMostDials + 1); ++i) {
    attempts.push_back(std::async(std::launch::async, [&, i] {
      const Peer peer = ToPeer(key_, order[i]);
      // Skip our own addresses, which lead back here, and IPv6 link-local ones, which need an interface.
      const bool is_ours = own.Find(peer.address) != nullptr && order[i].Text("machine") != NetworkIdentity();
      const Contact result = is_ours || peer.address.starts_with("fe80:") ? Contact::kOwn : TryToReach(peer);
      return Record{"reach"}
          .Add("to", peer.host)
          .Add("address", peer.address)
          .Add("port", peer.port)
          .Add("result", NameOf(result));
    }));
  }
  Records records;
  for (std::future<Record>& attempt : attempts) records.push_back(attempt.get());
  return records;
}

Records Participant::Measure(const Record& order) const {
  const Peer peer = ToPeer(key_, order);
  Record link = Record{order.type}.Add("to", peer.host).Add("address", peer.address);
  if (!MeasureLink(peer, link)) return {};
  if (order.Number("alone") > 0) link.Add("alone", 1);
  return {link};
}

// The settings are worked out here, and can only name this host's own interfaces.
Records Participant::AllReduce(const Records& order) const {
  Probe probe = ToProbe(Records(order.begin() + 1, order.end()));
  const auto self = std::ranges::find(probe.hosts, order[0].Text("name"), &ProbedHost::name);
  if (self == probe.hosts.end()) return {};
  self->network = ReadHostNetwork();
  return {torch_.AllReduce(order[0], PlanInterfaces(probe)[self - probe.hosts.begin()].settings)};
}

}  // namespace paceline
