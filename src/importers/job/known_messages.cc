// Messages with a fixed meaning, from NCCL, gloo, c10d, the launchers, the kernel and the trainers.

#include <map>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/registry.h"

namespace paceline {
namespace {

struct Row {
  EventKind kind;
  std::string_view format;
  std::string_view trigger;
  // Optional. Its groups fill the event's fields in the order of `fields`: Subject, Detail, Number, Expected.
  std::string_view capture;
  std::string_view fields;
};

using enum EventKind;

// Where one line matches several rows of a kind, the first wins.
constexpr Row kRows[] = {
    {kShutdownWarning, "torchrun", "has failed to (?:shutdown the rendezvous|send a keep-alive heartbeat)",
     "the (rendezvous)", "S"},
    {kShutdownWarning, "c10d", R"(\[c10d\] (?:send|recv)\w+ failed on |Failed to check the "should dump" flag)"},
    {kLauncherBanner, "torchrun", "Setting OMP_NUM_THREADS environment variable for each process"},
    {kIpv6Unavailable, "c10d", "errno: 97 - Address family"},
    {kReverseLookupFailed, "c10d", "hostname of the client socket cannot be retrieved"},
    {kNameNotResolved, "c10d", "network addresses of \\(", R"(addresses of \(([^,]+), (\d+)\))", "SN"},
    {kNameNotResolved, "c10d", "socket\\.gaierror|host not found: "},
    {kStoreConnectRetry, "c10d", "client socket has failed to connect to [^a]",
     R"(connect to \[?([^\s\]]+)\]?:(\d+) \(errno: \d+ - ([^)]+))", "SND"},
    {kStoreConnectRetry, "c10d", "TCP client failed to connect/validate", R"(to host (\S+):(\d+))", "SN"},
    {kStoreUnreachable, "c10d", "client socket has (?:timed out after|failed to connect to any)",
     R"((?:connect to|address of) \(([^,]+), (\d+)\)(?:.*errno: \d+ - ([^)]+))?)", "SND"},
    {kStoreUnreachable, "c10d",
     "RendezvousConnectionError|connect\\(\\) timed out|connection to the C10d store has failed"},
    {kStoreUnreachable, "c10d", "RuntimeError: (?:No route to host|Connection refused|Network is unreachable)",
     "RuntimeError: (.+)", "D"},
    {kPortInUse, "c10d", "EADDRINUSE|(?:Error: |errno: 98 - )[Aa]ddress already in use", R"((?:port: |\]:)(\d+))", "N"},
    {kMembersMissing, "c10d", " clients joined", R"((\d+)/(\d+) clients joined)", "NE"},
    {kMembersMissing, "c10d", "Timed out initializing process group in store|Waiting in store based barrier",
     R"(world_size=(\d+), (?:num_workers_joined|worker_count)=(\d+))", "EN"},
    {kGroupRootMissing, "c10d", "retr(?:ie|ei)ving ncclUniqueId from ",
     R"((?:\[(\d+)\] is setting up NCCL communicator and )?retr(?:ie|ei)ving ncclUniqueId from (?:.*by key '([^']*)')?(?:.*got error: (.*))?)",
     "NSD"},
    {kRendezvousTimeout, "c10d", "RendezvousTimeoutError|(?:Error: |: )(?:Socket Timeout|[Ww]ait timeout)"},
    {kRankCountDisagrees, "nccl", "Bootstrap Root : (?:mismatch in|rank \\d+ of \\d+ ranks has already)"},
    {kGlooUsesLoopback, "gloo", "Unable to resolve hostname to a \\(local\\) address"},
    {kGlooConnectFailed, "gloo", "\\] connect \\[|Connect timeout \\[",
     R"((?:connect|timeout) \[([^\]]+)\]:(\d+)(?:: ([A-Za-z ]+))?)", "SND"},
    {kGlooConnectFailed, "gloo", "timed out connecting|failed to connect, willRetry",
     R"(remote=\[([^\]]+)\]:(\d+)(?:.*(?:error=|SO_ERROR: )(?:SO_ERROR: |connect: )?([A-Za-z ]+))?)", "SND"},
    {kGlooConnectFailed, "gloo", "connectFullMesh failed"},
    {kNoInterface, "gloo", "Unable to find (?:address|interface) for", R"(for: ([\w.^=,-]+\w))", "S"},
    {kNoInterface, "nccl", "no (?:socket )?interface found|[Nn]o usable listening interface"},
    {kConnectFailed, "nccl", "[Cc]onnect to \\S+ failed : ", R"(onnect to ([^<\s]+)(?:<(\d+)>)? failed : ([A-Za-z ]+))",
     "SND"},
    {kConnectFailed, "nccl", "exceeded error retry count|exceeded (?:retries|timeouts)",
     R"(connect (?:to ([^<\s]+)<(\d+)> )?returned ([A-Za-z ]+))", "SND"},
    {kConnectRetry, "nccl", "onnect (?:to \\S+ )?returned [A-Za-z ]+, retrying",
     R"(onnect (?:to ([^<\s]+)<(\d+)> )?returned ([A-Za-z ]+))", "SND"},
    {kConnectFailed, "nccl", "Call to connect failed", "failed : ([A-Za-z ]+)", "D"},
    {kAddressFamilyError, "nccl",
     "with family \\d+ is neither|with family \\d+ is not|AF_INET6 family|ss1\\.ss_family"},
    {kVersionsDisagree, "nccl", "Mismatched NCCL version detected"},
    {kNoRdmaLibrary, "nccl", "(?:Failed to|Count not|Could not) open libibverbs"},
    {kNoRdmaDevice, "nccl", "NET/IB : No device found"},
    {kRdmaDeviceUnusable, "nccl",
     "Call to ibv_(?:open_device|query_device|query_port|get_device_list) failed|NET/IB : Unable to (?:open|query) "},
    {kNetPluginBroken, "nccl", "NET/Plugin.*(?:undefined symbol|version .* not found)",
     "(undefined symbol(?:: \\w+)?|version \\S+ not found)", "D"},
    {kNoNetPlugin, "nccl", "NET/Plugin ?: (?:No plugin found|Could not find|Failed to find|Plugin load)"},
    {kVirtualInterfacePath, "nccl", "INFO Could not find real path of /sys/class/net"},
    {kDuplicateGpu, "nccl", "Duplicate GPU detected|Multiple Ranks are using the same GPU"},
    {kSharedMemoryFailed, "nccl",
     "Error while (?:creating|attaching to) shared memory|failed to extend /dev/shm|Unable to allocate shared memory"
     "|posix_fallocate failed"},
    {kSharedMemoryFailed, "torch",
     "killed by signal: Bus error|insufficient shared memory|unable to write to file </torch_"
     "|unable to allocate shared memory\\(shm\\)"},
    {kPeerAccessFailed, "nccl",
     "failed to open CUDA IPC handle|failed to peer with device|peer access is not supported|peer mapping resources"},
    {kRdmaCompletionError, "nccl", "Got completion (?:with|from peer)", R"((?:error |status=(?:\w+\()?)(\d+))", "N"},
    {kRdmaCallFailed, "nccl", "Call to ibv_\\w+ failed|async fatal event",
     R"((ibv_\w+) failed(?: with (?:error )?(.+))?)", "SD"},
    {kOutOfMemory, "cuda",
     "(?:CUDA|HIP|XPU|\\[CUDA\\]:) out of memory|torch\\.(?:cuda\\.)?OutOfMemoryError:|"
     "(?:CUDA error: |Cuda failure (?:\\d+ )?')out of memory"},
    {kCudaError, "nccl", "Cuda failure (?:\\d+ )?'", "Cuda failure (?:\\d+ )?'([^']+)", "D"},
    {kCudaError, "cuda", "CUDA error: \\w|cuda runtime error \\(\\d|cuDNN error: ", R"((?:error: |\) : )([\w -]+))",
     "D"},
    {kXid, "kernel", "NVRM: Xid|GPU has fallen off the bus", R"(Xid \(([^)]+)\): (\d+))", "SN"},
    {kIommuFault, "kernel", "IO_PAGE_FAULT|DMAR: \\[DMA (?:Read|Write)|iommu: Default domain type: Translated"},
    {kCollectivesDisagree, "c10d",
     "Detected mismatch between collectives|DDP expects same model across all ranks|op\\.preamble\\.length"
     "|collective mismatch error|Received data size doesn't match expected size"},
    {kMessageTruncated, "nccl", "[Mm]essage truncated"},
    {kRanksMissedBarrier, "c10d", "failed to pass monitoredBarrier", R"(Ranks? ([\d, ]+) failed to pass)", "S"},
    {kPeerClosed, "c10d",
     "Connection closed by (?:remote )?peer|Call to recv.* failed|Failed to recv, got 0 bytes|remote process exited"
     "|(?:RuntimeError|Dist[A-Za-z]+Error|Read error \\S+|NCCL WARN .*): Connection reset by peer"},
    {kUnusedParametersWarning, "ddp", "find_unused_parameters=True was specified"},
    {kUnusedParametersError, "ddp", "Expected to have finished reduction in the prior iteration"},
    {kFewWorkersWarning, "lightning", "does not have many workers", R"(The (?:dataloader, |')(\w+))", "S"},
    {kNcclError, "nccl", "NCCL error in|nccl\\w+Error",
     "(unhandled \\w+ error|internal error|invalid usage|invalid argument)", "D"},
    {kHeartbeatLost, "watchdog", "watchdog got stuck for |Heartbeat monitor timed out", R"(stuck for (\d+) seconds)",
     "N"},
    {kPortUnreachable, "nc", "(?:nc: connect to|unable to connect to server|Unable to connect to remote host|Ncat: )",
     R"((?:to (\S+) port (\d+).*)?(No route to host|timed out|TIMEOUT|Connection refused))", "SND"},
    {kAcsEnabled, "lspci", "ACSCtl:\\s+SrcValid\\+"},
};

class KnownMessageImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    std::vector<std::string> triggers;
    for (const Row& row : kRows) triggers.emplace_back(row.trigger);
    return triggers;
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    // A traceback shows the source of an error's message, which need not be the error that was raised.
    if (StartsWithAny(Trim(line.text), {"raise ", "except ", "class "})) return kNotMine;
    for (size_t i = 0; i < triggered.size(); ++i) {
      const Row& row = kRows[triggered[i]];
      // Such a warning quotes the error that it met.
      if (i > 0 && kRows[triggered[0]].kind == kShutdownWarning) break;
      if (i > 0 && IsShadowed(row, kRows[triggered[i - 1]])) continue;
      // NCCL notes at this level the calls that are optional, or that it will try again.
      if (row.kind == kRdmaCallFailed && Contains(line.text, "NCCL INFO ")) continue;
      Event event{row.kind};
      if (!row.capture.empty()) Capture(row, line.text, event);
      line.Quoting(QuoteFor(row, line)).Emit(event);
    }
    return kRows[triggered[0]].format;
  }

 private:
  // The earlier row says the same, or says it more exactly.
  static bool IsShadowed(const Row& row, const Row& earlier) {
    const bool is_more_exact = earlier.kind == kOutOfMemory || earlier.kind == kPeerAccessFailed;
    const bool names_the_rank = row.kind == kRendezvousTimeout && earlier.kind == kGroupRootMissing;
    const bool is_survived = row.kind == kRdmaCallFailed && earlier.kind == kRdmaDeviceUnusable;
    return row.kind == earlier.kind || names_the_rank || is_survived || (row.kind == kCudaError && is_more_exact);
  }

  const Pattern& Compiled(std::string_view expression) {
    return patterns_.try_emplace(expression, expression).first->second;
  }

  // On a long line, starts shortly before the message.
  std::string_view QuoteFor(const Row& row, const Line& line) {
    constexpr size_t kLeadBytes = 110;
    const std::string_view text = line.origin.text;
    if (text.size() <= 2 * kLeadBytes) return text;
    const auto match = Compiled(row.trigger).Find(text);
    const size_t at = match ? (*match)[0].data() - text.data() : 0;
    return at <= kLeadBytes ? text : text.substr(std::min(at, text.find(' ', at - kLeadBytes / 2)));
  }

  void Capture(const Row& row, std::string_view text, Event& event) {
    const auto match = Compiled(row.capture).Find(text);
    for (size_t group = 1; match && group <= row.fields.size(); ++group) {
      const char field = row.fields[group - 1];
      if (field == 'S') event.subject = Trim((*match)[group]);
      if (field == 'D') event.detail = Trim((*match)[group]);
      if (field == 'N') event.number = match->Int(group);
      if (field == 'E') event.expected = match->Int(group);
    }
  }

  std::map<std::string_view, Pattern> patterns_;
};

}  // namespace

std::unique_ptr<Importer> MakeKnownMessageImporter() { return std::make_unique<KnownMessageImporter>(); }

}  // namespace paceline
