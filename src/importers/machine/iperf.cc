// iperf 2 and 3, as text, CSV or JSON. Each test gives one link: the goodput that was received.

#include <cmath>

#include "base/flat_json.h"
#include "base/network_names.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"

namespace paceline {
namespace {

constexpr size_t kLongestJsonBytes = 16 << 20;
enum Trigger { kStart, kConnected, kReverse, kUdp, kRow, kCsv, kJsonStart, kJsonEvent };

// iperf's prefixes are powers of 1000 for bits, but of 1024 for bytes.
std::optional<double> ParseRate(std::string_view text) {
  const std::optional<double> rate = ParseBitsPerSecond(text);
  const std::string_view unit = After(text, " ");
  if (!rate || !Contains(unit, "Bytes")) return rate;
  const size_t prefix = std::string_view("KMGT").find(unit[0]);
  return prefix == std::string_view::npos ? *rate : *rate * std::pow(1.024, prefix + 1);
}

class IperfImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {"^(?:Client connecting to|Connecting to host|Accepted connection from) ",
            R"(\] local \S+ port \d+ connected )",
            "^Reverse mode",
            "Total Datagrams|Sending \\d+ byte datagrams",
            R"(\d +sec +[\d.]+ \w?Bytes +[\d.]+ \w?(?:bits|Bytes)/sec)",
            R"(^\d{14}[\d.]*,[\da-f:.]+,\d+,[\da-f:.]+,\d+,-?\d+,[\d.]+-)",
            R"re(^\{?\s*"(?:start|end)":\s*\{)re",
            R"(^\{"event":"(?:start|end)\W)"};
  }
  bool InBlock() const override { return !json_.empty(); }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    if (InBlock() || triggered[0] == kJsonStart) return CollectJson(line);
    if (triggered[0] == kJsonEvent) {
      const FlatJson json(line.text);
      ReadJsonEnds(json, "data.");
      if (json.Text("event") == "end") EmitJsonRate(line, json, "data.");
    } else if (triggered[0] == kStart) {
      Finish();
      reversed_ = line.text.starts_with("Accepted");
      is_udp_ = Contains(line.text, "UDP");
      // A paste may leave out the line with the addresses.
      if (const std::string_view host = Before(Words(line.text).size() > 3 ? Words(line.text)[3] : "", ",");
          IsLoopback(host))
        local_ = remote_ = host;
    } else if (triggered[0] == kConnected) {
      static const Pattern ends(R"(local (\S+) port \d+ connected \w+ (\S+))");
      if (best_.rank > 0) Finish();
      if (const auto match = ends.Find(line.text))
        std::tie(local_, remote_) = std::pair(match->Text(1), match->Text(2));
    } else if (triggered[0] == kReverse) {
      reversed_ = true;
    } else if (triggered[0] == kUdp) {
      is_udp_ = true;
    } else if (triggered[0] == kRow) {
      ReadRow(line);
    } else {
      const std::vector<std::string_view> cells = Split(line.text, ",");
      std::tie(local_, remote_) = std::pair(std::string(cells[1]), std::string(cells[3]));
      Offer(line, cells[5] == "-1" ? 2 : 1, cells[6], ParseNumber(cells[std::min<size_t>(8, cells.size() - 1)]));
    }
    return "iperf";
  }

  void Finish() override {
    if (InBlock()) ReadJson();
    if (best_.rank > 0) EmitLink(*best_.line, best_.bits_per_second);
    best_ = {};
  }

 private:
  struct Row {
    int rank = 0;
    double seconds = 0;
    double bits_per_second = 0;
    KeptLine line;
  };

  void ReadRow(const Line& line) {
    static const Pattern row(R"(([\d.]+ ?- ?[\d.]+) +sec +[\d.]+ \w?Bytes +([\d.]+ \S+))");
    const auto match = row.Find(line.text);
    if (!match || Contains(line.text, "(omitted)")) return;
    const int rank = 1 + Contains(line.text, "[SUM]") * 2 + Contains(line.text, "receiver");
    Offer(line, rank, (*match)[1], ParseRate((*match)[2]));
  }

  // The total is the row with the longest interval; then a sum beats one stream, and the receiver the sender.
  void Offer(const Line& line, int rank, std::string_view interval, std::optional<double> bits_per_second) {
    const double seconds = NumberAfter(interval, "-").value_or(0) - LeadingNumber(interval).value_or(0);
    const bool is_better = seconds > best_.seconds * 1.5 || (seconds * 1.5 > best_.seconds && rank >= best_.rank);
    if (is_better && bits_per_second > 0) best_ = {rank, seconds, *bits_per_second, KeptLine(line)};
  }

  // UDP sends at the rate that it is told to, which is no capacity.
  void EmitLink(const Line& line, double bits_per_second) const {
    if (is_udp_) return;
    line.Emit(Link{.from = reversed_ ? remote_ : local_,
                   .to = reversed_ ? local_ : remote_,
                   .bits_per_second = bits_per_second,
                   .inside_host = IsLoopback(remote_) || (!remote_.empty() && remote_ == local_)});
  }

  std::string_view CollectJson(const Line& line) {
    if (json_.empty() && !line.text.starts_with('{')) json_ += '{';
    json_ += line.text;
    if (Contains(line.text, "\"sum_received\"")) awaits_rate_ = true;
    if (awaits_rate_ && Contains(line.text, "bits_per_second")) {
      rate_line_ = KeptLine(line);
      awaits_rate_ = false;
    }
    const bool is_iperf = json_.size() < 64 || ContainsAny(std::string_view(json_).substr(0, 200),
                                                           {"\"connect", "cpu_utilization", "_tcp_congestion", "\"sum_",
                                                            "\"streams", "\"test_start", "_bitrate", "\"cookie"});
    const bool is_closed = line.text == "}" || (line.text.starts_with('{') && line.text.ends_with('}'));
    if (!is_closed && is_iperf && json_.size() > kLongestJsonBytes)
      line.limits->Note("an iperf report of", kLongestJsonBytes, "bytes");
    if (is_closed || json_.size() > kLongestJsonBytes || !is_iperf) ReadJson();
    return is_iperf && !rate_line_.empty() ? "iperf" : kNotMine;
  }

  void ReadJson() {
    const FlatJson json(std::exchange(json_, {}));
    ReadJsonEnds(json, "start.");
    if (!rate_line_.empty()) EmitJsonRate(*rate_line_, json, "end.");
  }

  void ReadJsonEnds(const FlatJson& json, const std::string& start) {
    if (json.Text(start + "connected.0.local_host").empty()) return;
    local_ = json.Text(start + "connected.0.local_host");
    remote_ = json.Text(start + "connected.0.remote_host");
    reversed_ = json.Text(start + "test_start.reverse") == "1";
    is_udp_ = json.Text(start + "test_start.protocol") == "UDP";
  }

  void EmitJsonRate(const Line& line, const FlatJson& json, const std::string& end) const {
    if (const auto rate = json.Number(end + "sum_received.bits_per_second"); rate > 0) EmitLink(line, *rate);
  }

  std::string local_;
  std::string remote_;
  bool reversed_ = false;
  bool is_udp_ = false;
  Row best_;
  std::string json_;
  bool awaits_rate_ = false;
  KeptLine rate_line_;
};

}  // namespace

std::unique_ptr<Importer> MakeIperfImporter() { return std::make_unique<IperfImporter>(); }

}  // namespace paceline
