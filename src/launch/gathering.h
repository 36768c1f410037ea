#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "control/server.h"

// Hosts need no shared disk. Rank 0 tells the others, through torch's store, where its own `paceline run` listens; each
// other `paceline run` then sends its files there as they grow. A sender's first message is the token, each later one
// is `name\noffset\nbytes`, and an empty one ends the stream and is answered in kind.
// After each batch of files it says whether its ranks make progress. The collector answers with an acknowledgement, or
// with its report on a stall.

namespace paceline {

constexpr size_t kTokenDigits = 32;
constexpr const char* kNoInvitation = "0:";  // For a host that does not listen.

// Where rank 0's host listens, as the agents of another host have heard it.
struct Invitation {
  std::string host;
  std::string master;
  int port = 0;
  std::string token;

  static std::optional<Invitation> Read(const std::filesystem::path& folder);
  // Connects and shows the token. Throws Error.
  Channel Accept() const;
};

// Whether a name from another host is that of a recording or a watchdog's file, and so leads to no other folder.
bool IsRecordingName(std::string_view name);

// Receives other hosts' recordings into a folder.
class Collector {
 public:
  explicit Collector(std::filesystem::path folder);

  // `port:token`, for the agent to pass on.
  std::string invitation() const;
  // Until this is called, the port refuses connections.
  void Start();
  bool started() const { return server_.has_value(); }
  bool HasOpenStreams() const { return open_streams_ > 0; }

  bool HasProgressingHost() const;
  // Tells every host that is connected.
  void Announce(std::string verdict);

 private:
  void Serve(Channel& channel, const std::atomic<bool>& stopping);
  std::string Answer(bool is_progressing, int& verdicts_told, const Channel* stream);
  void Store(std::string_view message) const;

  std::filesystem::path folder_;
  std::string token_;
  Listener listener_;
  std::atomic<int> open_streams_ = 0;
  mutable std::mutex mutex_;  // Guards the three below.
  std::map<const Channel*, Deadline> progressing_until_;
  std::string verdict_;
  int verdicts_ = 0;
  std::optional<Server> server_;
};

// Sends a folder's recordings to the collector that its agents have heard of, if any.
class Sender {
 public:
  explicit Sender(std::filesystem::path folder);
  ~Sender();

  struct Outcome {
    std::string host;     // Empty if there was no collector to send to.
    std::string failure;  // Empty if everything arrived.
  };
  // Sends what is left.
  Outcome Finish();

  void SetStalled(bool is_stalled) { is_stalled_ = is_stalled; }
  bool HearsCollector() const { return !HasPassed(heard_until_); }
  std::optional<std::string> TakeVerdict();

 private:
  void SendAll(bool is_last);
  bool Connect();
  void Converse(bool is_stalled);

  std::filesystem::path folder_;
  std::optional<Channel> channel_;
  std::map<std::filesystem::path, std::streamoff> sent_bytes_;
  Outcome outcome_;
  std::atomic<bool> is_stalled_ = false;
  std::atomic<Deadline> heard_until_{Deadline()};
  std::mutex mutex_;  // Guards the verdict.
  std::optional<std::string> verdict_;
  std::atomic<bool> finishing_ = false;
  std::thread thread_;
};

}  // namespace paceline
