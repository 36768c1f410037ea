#include "importers/text/prefixes.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "base/units.h"
#include "importers/text/timestamp.h"

namespace paceline {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool IsNameChar(char c) { return IsWordChar(c) || c == '-' || c == '.'; }

std::string_view LeadingName(std::string_view text) {
  return text.substr(0, std::ranges::find_if_not(text, IsNameChar) - text.begin());
}

// Takes `prefix` and the whole number after it; -1 if they are not there.
int TakeIndex(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return -1;
  size_t at = prefix.size();
  int value = 0;
  for (; at < text.size() && IsDigit(text[at]) && at < prefix.size() + 9; ++at) value = value * 10 + (text[at] - '0');
  if (at == prefix.size()) return -1;
  text.remove_prefix(at);
  return value;
}

bool Accept(Line& line, std::string_view rest) {
  line.text = rest.starts_with(' ') ? rest.substr(1) : rest;
  return true;
}

// ` 3: `, but not the `2: eth0: <UP>` of ip addr.
bool StripSrunLabel(Line& line) {
  std::string_view text = line.text.substr(std::min(line.text.find_first_not_of(' '), line.text.size()));
  const int task = TakeIndex(text, "");
  if (task < 0 || !(text == ":" || text.starts_with(": ")) || line.origin.scope.task >= 0) return false;
  const std::string_view rest = text.substr(std::min<size_t>(2, text.size()));
  if (rest.substr(Before(rest, " ").size()).starts_with(" <") && Before(rest, " ").ends_with(':')) return false;
  line.origin.scope.task = task;
  return Accept(line, text.substr(1));
}

bool StripBracket(Line& line) {
  std::string_view text = line.text;
  if (const int rank = TakeIndex(text, "[rank"); rank >= 0 && text.starts_with(']')) {
    line.origin.scope.rank = rank;
    return Accept(line, text.substr(text.starts_with("]:") ? 2 : 1));
  }
  text = line.text;
  if (const int local = TakeIndex(text, "[default"); local >= 0 && text.starts_with("]:")) {
    line.origin.scope.task = local;
    return Accept(line, text.substr(2));
  }
  text = line.text;
  const int task = TakeIndex(text, "[") >= 0 ? TakeIndex(text, ",") : -1;
  if (task >= 0 && StartsWithAny(text, {"]<stdout>:", "]<stderr>:"})) {
    line.origin.scope.task = task;
    return Accept(line, After(text, ">:"));
  }
  if (!line.text.starts_with("[pod/") || !Contains(line.text, "]")) return false;
  line.origin.scope.host = LeadingName(line.text.substr(5));
  return Accept(line, After(line.text, "]"));
}

// `(RayTrainWorker pid=12, ip=10.0.0.5) `
bool StripRayActor(Line& line) {
  const std::string_view actor = Before(line.text.substr(0, 120), ")");
  std::string_view pid = After(actor, "pid");
  if (actor.size() == line.text.size() || (line.origin.scope.pid = TakeIndex(pid, "=")) < 0) return false;
  return Accept(line, line.text.substr(actor.size() + 1));
}

// `2026-03-01T10:00:00.123456789Z `, from `docker logs -t` and `kubectl logs --timestamps`.
bool StripRuntimeTimestamp(Line& line) {
  if (line.text.size() < 20 || line.text[10] != 'T' || line.text[4] != '-') return false;
  const std::string_view stamp = Before(line.text, " ");
  if (!stamp.ends_with('Z')) return false;
  line.clock_seconds = FindTimestamp(stamp);
  const std::string_view rest = line.text.substr(stamp.size());
  // In its own files, containerd adds the stream and whether the line is whole.
  const bool is_cri = StartsWithAny(rest, {" stdout F", " stderr F", " stdout P", " stderr P"});
  return Accept(line, rest.substr(is_cri ? 9 : 0));
}

// The length of the time that begins a line of journalctl or syslog; 0 if there is none.
size_t JournalStampLength(std::string_view text) {
  constexpr size_t kShortestLine = 24;
  if (text.size() < kShortestLine) return 0;
  size_t end = kNone;
  if (text[3] == ' ' && text[6] == ' ' && text[9] == ':' && text[12] == ':') {  // short, short-precise
    end = text.find(' ', 15);
  } else if (text[4] == '-' && text[10] == 'T' && text[13] == ':') {  // short-iso
    end = text.find(' ', 19);
  } else if (text[3] == ' ' && text[8] == '-' && text[17] == ':' && text[23] == ' ') {  // short-full
    end = text.find(' ', 24);
  }
  return end == kNone ? 0 : end;
}

std::optional<double> JournalClock(std::string_view stamp) {
  constexpr std::string_view kMonths = "JanFebMarAprMayJunJulAugSepOctNovDec";
  const size_t month = kMonths.find(stamp.substr(0, 3));
  if (month == kNone) return FindTimestamp(stamp);
  return FindTimestamp(std::to_string(month / 3 + 1) + "/" + std::string(Trim(stamp.substr(4))));
}

// `Mar 01 10:00:00 node1 python[4100]: `. The pid may be that of a launcher, whose stream all its ranks share.
bool StripJournalPrefix(Line& line) {
  const size_t stamp = JournalStampLength(line.text);
  if (stamp == 0) return false;
  const std::string_view host = LeadingName(line.text.substr(stamp + 1));
  std::string_view rest = line.text.substr(stamp + 1 + host.size());
  if (host.empty() || !rest.starts_with(' ')) return false;
  rest.remove_prefix(std::min(rest.find_first_of("[ ", 1), rest.size()));
  if (TakeIndex(rest, "[") < 0 || !rest.starts_with("]:")) return false;
  line.clock_seconds = JournalClock(line.text.substr(0, stamp));
  line.origin.scope.host = host;
  return Accept(line, rest.substr(2));
}

bool StripNcclPrefix(Line& line) {
  const std::string_view host = LeadingName(line.text);
  std::string_view text = line.text.substr(host.size());
  const int pid = TakeIndex(text, ":");
  if (host.empty() || pid < 0 || TakeIndex(text, ":") < 0 || TakeIndex(text, " [") < 0 || !text.starts_with("] ")) {
    return false;
  }
  line.origin.scope.host = host;
  line.origin.scope.pid = pid;
  return Accept(line, text.substr(1));
}

}  // namespace

// `worker-1: `, from pdsh. `key: value` looks the same, so the name must be plainly a host's, or have stood before a
// line of DeepSpeed's launcher or of a rank.
bool PrefixStripper::StripPdshHost(Line& line) {
  constexpr size_t kMostHosts = 4096;
  const std::string_view name = LeadingName(line.text);
  const std::string_view rest = line.text.substr(name.size());
  if (name.empty() || !(rest.starts_with(": ") || rest == ":")) return false;
  const bool is_address = std::ranges::count(name, '.') == 3 && IsDigit(name[0]);
  const bool is_plain =
      IsDigit(name.back()) &&
      (is_address || StartsWithAny(name, {"node", "worker", "host", "server", "compute", "gpu-", "ip-"}));
  if (!is_plain && !pdsh_hosts_.contains(name)) {
    const bool labels_job = rest.starts_with(": [") && !IsUpper(name[0]) && !name.starts_with("std") &&
                            (rest.starts_with(": [rank") || Contains(rest.substr(0, 60), "] [launch.py:"));
    if (!labels_job || pdsh_hosts_.size() == kMostHosts) return false;
    pdsh_hosts_.emplace(name);
  }
  line.origin.scope.host = name;
  return Accept(line, rest.substr(1));
}

// `trainer-1  | `, from docker compose. A table's first cell looks the same, so the name must end in a replica number
// or repeat.
bool PrefixStripper::StripServiceName(Line& line) {
  const std::string_view name = LeadingName(line.text);
  const size_t bar = line.text.find_first_not_of(' ', name.size());
  if (name.empty() || !IsLetter(name[0]) || bar == kNone || bar == name.size() || line.text[bar] != '|') return false;
  const size_t stem = name.find_last_not_of("0123456789");
  const bool is_replica = stem + 1 < name.size() && (name[stem] == '-' || name[stem] == '_');
  const bool repeats = name == last_service_ && bar >= name.size() + 2 && line.text.find(" | ", bar + 1) == kNone;
  last_service_ = name;
  if (!is_replica && !repeats) return false;
  line.origin.scope.host = name;
  return Accept(line, line.text.substr(bar + 1));
}

void PrefixStripper::Strip(Line& line) {
  StripJournalPrefix(line);
  for (bool stripped = true; stripped && !line.text.empty();) {
    const char first = line.text[0];
    if (first == '[') {
      stripped = StripBracket(line);
    } else if (first == '(') {
      stripped = StripRayActor(line);
    } else if (first == '>') {
      stripped = line.text.starts_with("> ") && Accept(line, line.text.substr(1));
    } else {
      if (StripNcclPrefix(line)) return;
      stripped = ((first == ' ' || IsDigit(first)) && (StripSrunLabel(line) || StripRuntimeTimestamp(line))) ||
                 StripPdshHost(line) || StripServiceName(line);
    }
  }
  // NCCL's prefix may follow a timestamp in a format of the user's choosing.
  if (const size_t start = FindNcclPrefix(line.text, 0); start != kNone) {
    line.text.remove_prefix(start);
    StripNcclPrefix(line);
  }
}

size_t FindNcclPrefix(std::string_view text, size_t from) {
  constexpr size_t kLongestPrefix = 200;
  for (size_t at = text.find('N', from); at != kNone; at = text.find('N', at + 1)) {
    if (!StartsWithAny(text.substr(at), {"NCCL INFO ", "NCCL WARN "})) continue;
    const size_t window = std::max(from, at - std::min(at, kLongestPrefix));
    const size_t device = text.substr(window, at - window).rfind(" [");
    if (device == kNone) continue;
    size_t start = window + device;
    int colons = 0;
    for (; start > window && (IsNameChar(text[start - 1]) || (text[start - 1] == ':' && colons < 2)); --start) {
      colons += text[start - 1] == ':';
    }
    if (colons == 2) return start;
  }
  return kNone;
}

}  // namespace paceline
