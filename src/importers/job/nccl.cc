// NCCL's informational lines. Its warnings are rows of known_messages.cc.

#include <charconv>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/job/option_names.h"
#include "importers/registry.h"

namespace paceline {
namespace {

enum Trigger { kMessage, kVersion };

uint64_t HexAfter(std::string_view text, std::string_view marker) {
  const std::string_view digits = After(text, marker);
  uint64_t value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value, 16);
  return value;
}

// `AllReduce: opCount 40 sendbuff ... count 22268928 datatype 7 ... [nranks=2]`
void ReadCall(const Line& line, std::string_view text) {
  constexpr std::array<double, 12> kElementBytes = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};  // By ncclDataType_t.
  std::string_view rest = After(text, " count ");
  const std::optional<double> count = TakeNumber(rest);
  const std::optional<double> type = NumberAfter(rest, "datatype ");
  if (!count || !type || *type < 0 || *type >= kElementBytes.size()) return;
  Collective call{.operation = text.starts_with("AllReduce")       ? "all_reduce"
                               : text.starts_with("ReduceScatter") ? "reduce_scatter"
                               : text.starts_with("AllGather")     ? "all_gather"
                                                                   : "",
                  .group = std::string(Before(After(rest, "comm 0x"), " ")),
                  .group_size = ToInt(NumberAfter(rest, "[nranks=").value_or(0)),
                  .sequence = static_cast<int64_t>(HexAfter(text, "opCount ") & INT64_MAX),
                  .value_bytes = kElementBytes[static_cast<size_t>(*type)]};
  // These two count one rank's share of the buffer.
  const bool counts_share = call.operation == "reduce_scatter" || call.operation == "all_gather";
  call.bytes = *count * call.value_bytes * (counts_share ? std::max(1, call.group_size) : 1);
  line.Emit(call);
}

// `Socket` is NCCL's own TCP, and `FastSocket` Google's plugin for it.
TransportKind KindOfNetwork(std::string_view name) {
  return Contains(name, "Socket") ? TransportKind::kSocket : TransportKind::kRdma;
}

void ReadTransport(const Line& line, std::string_view via) {
  if (via.starts_with("P2P")) {
    line.Emit(Transport{TransportKind::kPeerToPeer, true});
  } else if (StartsWithAny(via, {"SHM", "direct shared"})) {
    line.Emit(Transport{TransportKind::kSharedMemory, true});
  } else if (StartsWithAny(via, {"NET/", "COLLNET/"})) {
    line.Emit(Transport{KindOfNetwork(via), true});
  }
}

// `[0]eth0:10.0.0.5<0> [1]veth1:fe80::1%veth1<0>`
void ReadInterfaces(const Line& line, std::string_view list, InterfaceRole role) {
  for (std::string_view entry : Words(list)) {
    if (entry.starts_with('[')) entry = After(entry, "]");
    const std::string_view address = Before(After(entry, ":"), "<");
    if (!address.empty()) line.Emit(Interface{role, std::string(Before(entry, ":")), std::string(address)});
  }
}

void ReadMember(const Line& line, std::string_view text) {
  std::string_view rest = After(text, "rank ");
  const std::optional<double> rank = TakeNumber(rest);
  if (!rank || !StartsWithAny(rest, {" nranks ", " nRanks "})) return;
  const int size = ToInt(LeadingNumber(rest.substr(8)).value_or(-1));
  const std::string bus(Before(After(rest, "busId "), " "));
  line.ForRank(ToInt(*rank)).Emit(Member{.group_size = size, .of_subgroup = true, .device = bus});
  line.Emit(Measure::kHosts, NumberAfter(rest, "nNodes "));
  // An abort is announced as COMPLETE too, even after a set-up that failed.
  if (ContainsAny(rest, {"Init COMPLETE", "- COMPLETE"})) line.Emit(EventKind::kNcclInitComplete);
}

void ReadMessage(const Line& line, std::string_view text) {
  if (const std::string_view first = Before(text, " "); first.ends_with(':') && Contains(text, ": opCount ")) {
    ReadCall(line, text);
  } else if (IsOneOf(first, {"Channel", "Ring"})) {
    ReadTransport(line, After(text, " via "));
  } else if (first == "Bootstrap" || first == "Bootstrap:") {
    ReadInterfaces(line, After(text, "Using "), InterfaceRole::kBootstrap);
  } else if (StartsWithAny(text, {"NET/Socket : Using ", "NET/FastSocket : Using ", "NET : Using interface "})) {
    ReadInterfaces(line, After(text, "Using "), InterfaceRole::kData);
  } else if (text.starts_with("NET/Socket: Using ") && Contains(text, " threads ")) {
    line.Emit(
        Setting{SettingKind::kOption, std::string(kSocketThreads), std::string(Before(After(text, "Using "), " "))});
  } else if (text.starts_with("NET/IB : Using ")) {
    // With no device, the list is empty: `Using [RO]; OOB eth0`.
    if (text.starts_with("NET/IB : Using [0]")) line.Emit(RdmaDevice{std::string(Before(After(text, "]"), ":")), true});
    ReadInterfaces(line, After(text, " OOB "), InterfaceRole::kBootstrap);
  } else if (StartsWithAny(text, {"Using network ", "Using internal Network "})) {
    line.Emit(Transport{KindOfNetwork(text), false});
  } else if (const std::string_view value = After(text, " set by environment to "); !value.empty()) {
    EmitVariable(line, first, Trim(value, ". "), Basis::kMeasured);
  } else if (text.starts_with("Connected all")) {
    line.Emit(EventKind::kNcclInitComplete);
  } else {
    ReadMember(line, text);
  }
}

class NcclImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override { return {"NCCL (?:INFO|WARN) ", R"(NCCL version \d)"}; }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (triggered.back() == kVersion) {
      static const Pattern version(R"(NCCL version (\d+\.\d+\.\d+))");
      if (const auto match = version.Find(line.text)) {
        line.Emit(Setting{SettingKind::kVersion, std::string(kNccl), match->Text(1)});
      }
    }
    const std::string_view message = After(line.text, "NCCL INFO ");
    // Calls are most of a large log, and follow the lines that have already said who is there.
    if (!seen_ || !Contains(message.substr(0, 24), ": opCount")) line.Emit(EventKind::kNcclActive);
    seen_ = true;
    if (!message.empty()) ReadMessage(line, message);
    return "nccl";
  }

 private:
  bool seen_ = false;
};

}  // namespace

std::unique_ptr<Importer> MakeNcclImporter() { return std::make_unique<NcclImporter>(); }

}  // namespace paceline
