#include "launch/gathering.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "control/secrets.h"
#include "launch/run_folder.h"
#include "recording/watch_format.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kTick = 100ms;
constexpr auto kSendPeriod = 500ms;
constexpr auto kConnectWait = 2s;
constexpr auto kMessageWait = 5s;
constexpr auto kLastSendWait = 4s;
constexpr auto kSignOfLife = 3s;  // How long one holds.
constexpr std::string_view kProgressing = "moving";
constexpr std::string_view kStalled = "stalled";

}  // namespace

bool IsRecordingName(std::string_view name) {
  if (!name.ends_with(kRecordingExtension) && !name.ends_with(kWatchExtension)) return false;
  name = name.substr(0, name.rfind('.'));
  return !name.empty() && std::ranges::all_of(name, [](char c) { return IsWordChar(c) || c == '-'; });
}

// The agent leaves `host port:token master-address`.
std::optional<Invitation> Invitation::Read(const fs::path& folder) {
  Invitation invitation;
  std::string offer;
  std::ifstream(folder / ".collector") >> invitation.host >> offer >> invitation.master;
  if (offer.empty()) return std::nullopt;
  invitation.port = ParseInt(Before(offer, ":")).value_or(0);
  invitation.token = After(offer, ":");
  return invitation;
}

// The master's address is tried first: the job has proved that it works.
Channel Invitation::Accept() const {
  std::optional<Channel> channel;
  try {
    channel = Channel::Connect(master.empty() ? host : master, port, In(kConnectWait));
  } catch (const Error&) {
    if (master.empty() || master == host) throw;
    channel = Channel::Connect(host, port, In(kConnectWait));
  }
  channel->Send(token, In(kMessageWait));
  return std::move(*channel);
}

Collector::Collector(fs::path folder) : folder_(std::move(folder)), token_(RandomName(kTokenDigits)) {}

std::string Collector::invitation() const { return fmt::format("{}:{}", listener_.port(), token_); }

void Collector::Start() {
  listener_.Open();
  server_.emplace(listener_, [this](Channel channel, const std::atomic<bool>& stopping) {
    if (channel.Receive(In(kConnectWait), kTokenDigits) != token_) return;
    ++open_streams_;
    try {
      Serve(channel, stopping);
    } catch (const Error&) {
      // The sender sees the closed connection, and tries again or tells its user.
    }
    const std::lock_guard lock(mutex_);
    progressing_until_.erase(&channel);
    --open_streams_;
  });
}

void Collector::Serve(Channel& channel, const std::atomic<bool>& stopping) {
  int verdicts_told = -1;
  Answer(true, verdicts_told, &channel);
  while (!stopping) {
    if (!channel.HasInput(In(kTick))) continue;
    const std::string message = channel.Receive(In(kMessageWait));
    if (message.empty()) return channel.Send("", In(kMessageWait));
    if (IsOneOf(message, {kProgressing, kStalled})) {
      channel.Send(Answer(message == kProgressing, verdicts_told, &channel), In(kMessageWait));
    } else {
      Store(message);
    }
  }
}

std::string Collector::Answer(bool is_progressing, int& verdicts_told, const Channel* stream) {
  const std::lock_guard lock(mutex_);
  progressing_until_[stream] = is_progressing ? In(kSignOfLife) : Deadline();
  return std::exchange(verdicts_told, verdicts_) < verdicts_ ? verdict_ : "";
}

bool Collector::HasProgressingHost() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(progressing_until_, [](const auto& stream) { return !HasPassed(stream.second); });
}

void Collector::Announce(std::string verdict) {
  const std::lock_guard lock(mutex_);
  verdict_ = std::move(verdict);
  ++verdicts_;
}

// A sender that has connected again starts over, so only what lies beyond the file's end is added.
void Collector::Store(std::string_view message) const {
  const std::string_view name = Before(message, "\n");
  const std::optional<double> offset = ParseNumber(Before(After(message, "\n"), "\n"));
  const std::string_view bytes = After(After(message, "\n"), "\n");
  if (!IsRecordingName(name) || !(offset >= 0)) throw Error("a malformed message");
  std::error_code error;
  const uintmax_t size = fs::file_size(folder_ / name, error);
  const double known = (error ? 0 : static_cast<double>(size)) - *offset;
  if (known < 0) throw Error("a gap in a recording");
  std::ofstream file(folder_ / name, std::ios::binary | std::ios::app);
  if (!(file << bytes.substr(std::min(static_cast<size_t>(known), bytes.size())) << std::flush))
    throw Error("cannot write");
}

Sender::Sender(fs::path folder) : folder_(std::move(folder)) {
  thread_ = std::thread([this] {
    for (Deadline next = In(0s); !finishing_; std::this_thread::sleep_for(kTick)) {
      if (!HasPassed(next)) continue;
      SendAll(false);
      next = In(kSendPeriod);
    }
    // A short job may end here before the first host has opened its port.
    const Deadline give_up = In(kLastSendWait);
    for (SendAll(true); !outcome_.failure.empty() && !HasPassed(give_up); SendAll(true))
      std::this_thread::sleep_for(kTick);
  });
}

Sender::~Sender() { Finish(); }

Sender::Outcome Sender::Finish() {
  finishing_ = true;
  if (thread_.joinable()) thread_.join();
  return outcome_;
}

bool Sender::Connect() {
  const std::optional<Invitation> invitation = Invitation::Read(folder_);
  if (!invitation) return false;
  outcome_.host = invitation->host;
  channel_ = invitation->Accept();
  sent_bytes_.clear();
  return true;
}

std::optional<std::string> Sender::TakeVerdict() {
  const std::lock_guard lock(mutex_);
  return std::exchange(verdict_, std::nullopt);
}

void Sender::Converse(bool is_stalled) {
  channel_->Send(is_stalled ? kStalled : kProgressing, In(kMessageWait));
  std::string answer = channel_->Receive(In(kMessageWait));
  heard_until_ = In(kSignOfLife);
  const std::lock_guard lock(mutex_);
  if (!answer.empty()) verdict_ = std::move(answer);
}

void Sender::SendAll(bool is_last) {
  const bool is_stalled = is_stalled_;  // Read first, so that the files that go out show it.
  try {
    if (!channel_ && !Connect()) return;
    std::string bytes(Channel::kLongestMessageBytes / 16, '\0');
    for (const fs::path& path : FilesIn(folder_, {kRecordingExtension, kWatchExtension})) {
      std::streamoff& sent = sent_bytes_[path];
      std::ifstream file(path, std::ios::binary);
      file.seekg(sent);
      while (file.read(bytes.data(), std::ssize(bytes)).gcount() > 0) {
        channel_->Send(
            fmt::format("{}\n{}\n{}", path.filename().string(), sent, std::string_view(bytes.data(), file.gcount())),
            In(kMessageWait));
        sent += file.gcount();
      }
    }
    if (!is_last) return Converse(is_stalled);
    channel_->Send("", In(kMessageWait));
    channel_->Receive(In(kMessageWait));
    outcome_.failure.clear();
  } catch (const Error& error) {
    outcome_.failure = error.what();
    channel_.reset();
  }
}

}  // namespace paceline
