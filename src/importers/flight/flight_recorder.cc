#include "importers/flight/flight_recorder.h"

#include <fmt/core.h>

#include <span>

#include "base/error.h"
#include "base/python_frames.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/flight/plain_data.h"
#include "importers/trace/json_text.h"

namespace paceline {
namespace {

constexpr size_t kLargestDumpBytes = 256 << 20;
constexpr size_t kLatestEntriesKept = 128;
constexpr size_t kMostPendingKept = 2000;
constexpr size_t kMostGroups = 4096;
constexpr size_t kMostMembers = 1 << 22;  // Of all groups together.
constexpr size_t kMostTensors = 64;
constexpr size_t kMostDimensions = 16;
constexpr int kMostRanks = 1 << 20;

using Items = std::span<const PlainValue* const>;

// A pickle can list one long thing many times, so no walk may be as long as it says.
Items First(size_t count, const PlainValue& list) {
  return Items(list.items).first(std::min(count, list.items.size()));
}

std::string TextOf(const PlainValue& value) {
  return value.kind == PlainValue::kNumber ? std::to_string(value.number) : ToUtf8(value.text.substr(0, 200));
}

bool IsPickle(std::string_view head) { return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5; }

// They come as text, such as "[0, 1]".
std::vector<int> RanksOf(const PlainValue& list) {
  std::vector<int> ranks;
  const auto add = [&](std::optional<int64_t> rank) {
    if (rank >= kMostRanks)
      throw Error(fmt::format("it has over {} ranks, which is the limit", FormatCount(kMostRanks)));
    if (rank >= 0) ranks.push_back(static_cast<int>(*rank));
  };
  for (const PlainValue* item : list.items) add(item->Integer());
  for (const std::string_view item : Split(Trim(list.text, "[]"), ",")) add(IntegerAt(item));
  return ranks;
}

// Empty if it is unknown, or too long to add up.
std::string PayloadOf(const PlainValue& entry) {
  if (entry["input_sizes"].items.size() > kMostTensors) return "";
  double values = 0;
  for (const PlainValue* shape : entry["input_sizes"].items) {
    if (shape->items.size() > kMostDimensions) return "";
    double product = 1;
    for (const PlainValue* size : shape->items) product *= static_cast<double>(size->number);
    values += product;
  }
  const std::string type = TextOf(entry["input_dtypes"].At(0));
  return type.empty() ? "" : fmt::format("{:.0f} {}", values, type);
}

std::string LineOf(const PlainValue& entry) {
  std::string outside_torch;
  for (const PlainValue* frame : First(100, entry["frames"])) {
    const std::string file = TextOf((*frame)["filename"]);
    std::string line = fmt::format("{}:{} in {}", file, TextOf((*frame)["line"]), TextOf((*frame)["name"]));
    if (Contains(file, "/torch/")) continue;
    if (IsUsersFrame(file)) return line;
    if (outside_torch.empty() && file.ends_with(".py")) outside_torch = std::move(line);
  }
  return outside_torch;
}

// An entry's pg_id is its process's own number for the group. The oldest dumps have nothing else.
std::string GroupOf(const PlainValue& entry) {
  const PlainValue& group = entry["process_group"];
  return TextOf(group.kind == PlainValue::kList ? group.At(0) : entry["pg_id"]);
}

Call ReadEntry(const PlainValue& entry) {
  const std::string name = TextOf(entry["profiling_name"]);
  const std::string_view text = Contains(name, ":") ? After(name, ":") : name;  // `send 0->1`
  Call call;
  call.operation = Before(text, " ");
  call.group = GroupOf(entry);
  call.sequence = std::max<int64_t>(0, entry["collective_seq_id"].Integer().value_or(entry["seq_id"].number));
  // gloo leaves the state at `scheduled`, and NCCL retires an entry some time after it has completed.
  if (entry["retired"].number == 0 && entry["state"].text != "completed") call.state = CallState::kPending;
  // A batch of sends and receives names no peer.
  if (entry["is_p2p"].number != 0 && !call.IsPointToPoint()) call.operation = "send or recv";
  if (const auto peer = ParseInt(After(text, Contains(text, "->") ? "->" : "<-")); call.IsPointToPoint() && peer >= 0)
    (call.operation.starts_with("send") ? call.to : call.from) = peer;
  return call;
}

void CheckGroupCount(size_t groups) {
  if (groups > kMostGroups) throw Error(fmt::format("it has over {} groups, which is the limit", kMostGroups));
}

void ReadGroups(const PlainValue& config, FlightRecord& record) {
  CheckGroupCount(config.items.size() / 2);
  size_t members = 0;
  for (size_t i = 0; i + 1 < config.items.size(); i += 2) {
    const PlainValue& group = config.At(i + 1);
    if ((members += group["ranks"].text.size() / 2 + group["ranks"].items.size()) > kMostMembers)
      throw Error(fmt::format("its groups have over {} members, which is the limit", FormatCount(kMostMembers)));
    // gloo describes only its latest group, and under no name.
    if (const std::string name = TextOf(config.At(i)); !name.empty())
      record.state.groups[name] = {TextOf(group["desc"]), RanksOf(group["ranks"])};
  }
}

FlightRecord Convert(const PlainValue& dump, LimitsPassed& limits) {
  const PlainValue& entries = dump.kind == PlainValue::kList ? dump : dump["entries"];
  if (entries.kind != PlainValue::kList && dump["pg_config"].kind != PlainValue::kDictionary)
    throw Error("it is not a dump of the Flight Recorder");
  FlightRecord record{.nccl_version = TextOf(dump["comm_lib_version"])};
  if (record.nccl_version.empty()) record.nccl_version = TextOf(dump["nccl_version"]);  // Its earlier name.
  ReadGroups(dump["pg_config"], record);
  const PlainValue& status = dump["pg_status"];
  CheckGroupCount(status.items.size() / 2);
  for (size_t i = 0; i + 1 < status.items.size(); i += 2)
    record.enqueued_by_id[status.At(i).Integer().value_or(-1)] =
        status.At(i + 1)["last_enqueued_collective"].Integer().value_or(-1);
  size_t pending = 0;
  for (size_t i = 0; i < entries.items.size(); ++i) {
    const PlainValue& item = entries.At(i);
    if (item.kind != PlainValue::kDictionary) continue;
    Call entry = ReadEntry(item);
    CheckGroupCount(record.state.groups.size());
    GroupState& group = record.state.groups[entry.group];
    if (group.description.empty()) group.description = TextOf(item["process_group"].At(1));
    if (record.state.backend.empty()) record.state.backend = Before(TextOf(item["profiling_name"]), ":");
    if (!entry.IsPointToPoint()) group.called = std::max(group.called, entry.sequence);
    record.enqueued_by_id.erase(record.group_ids[entry.group] = item["pg_id"].number);
    const bool is_kept = entry.state == CallState::kPending && ++pending <= kMostPendingKept;
    if (!is_kept && i + kLatestEntriesKept < entries.items.size()) {
      if (entry.state == CallState::kPending) limits.Note("", kMostPendingKept, "pending calls");
      continue;
    }
    if (entry.SizesMustAgree()) entry.payload = PayloadOf(item);
    entry.line = LineOf(item);
    record.state.calls.push_back(std::move(entry));
  }
  // gloo retires a collective that has timed out as if it had ended.
  if (std::vector<Call>& calls = record.state.calls; record.state.backend == "gloo" && !calls.empty() &&
                                                     calls.back().state == CallState::kEnded &&
                                                     calls.back().NeedsAllMembers())
    calls.back().state = CallState::kReturned;
  return record;
}

}  // namespace

bool LooksLikeFlightRecord(std::string_view head) {
  if (IsPickle(head)) return ContainsAny(head, {"pg_config", "pg_status", "profiling_name", "entries"});
  return Trim(head, kJsonSpace).starts_with('{') &&
         ContainsAny(head, {"\"pg_config\"", "\"pg_status\"", "\"collective_seq_id\""});
}

FlightRecord ReadFlightRecord(ByteSource& source, LimitsPassed& limits) {
  std::string bytes;
  for (std::string_view chunk = source.Next(); !chunk.empty(); chunk = source.Next()) {
    if ((bytes += chunk).size() > kLargestDumpBytes)
      throw Error(fmt::format("it is over {}, which is the limit for a dump", FormatBytes(kLargestDumpBytes)));
  }
  PlainData data;
  return Convert(IsPickle(bytes) ? ReadPickle(bytes, data) : ReadJson(bytes, data), limits);
}

}  // namespace paceline
