#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "model/collective.h"
#include "model/event.h"
#include "model/profile.h"
#include "model/progress.h"
#include "model/recording.h"
#include "model/source.h"

namespace paceline {

// Whom a fact is about. Unknown parts are empty or -1.
struct Scope {
  std::string host;
  int pid = -1;
  int rank = -1;
  int task = -1;  // The label of srun or mpirun, which counts launchers as often as ranks.
};

// In rising order of trust.
enum class Basis { kStated, kConfigured, kMeasured, kFlag };

enum class Measure {
  kWorldSize,
  kHosts,
  kRanksPerHost,
  kParameters,
  kTrainableParameters,  // Beside kParameters, where its source says that it leaves out frozen ones.
  kAllParameters,        // Where its source says that it counts frozen ones.
  kGlobalBatch,
  kRankBatch,
  kBatch,  // Global or for each rank: its source does not say.
  kAccumulation,
  kExamples,
  kEpochs,
  kTotalSteps,
  kStepsPerEpoch,
  kStepSeconds,
  kEpochSeconds,
  kEpochDataSeconds,
  kSamplesPerSecond,
  kWorkers,
  kThreads,
  // The axes of a ParallelLayout.
  kReplicateSize,
  kShardSize,
  kTensorSize,
  kPipelineSize,
  kContextSize,
  kExpertSize,
  kZeroStage,
  // Of the machine, from here on.
  kCpus,
  kLoadAverage,
  kIdleCpuShare,
};

struct Quantity {
  Measure measure;
  double value = 0;
};

enum class SettingKind { kVariable, kVersion, kHardware, kOption };

// Names of the options and versions that checks ask for. Importers give the many spellings these names.
constexpr std::string_view kBackend = "backend";
constexpr std::string_view kFindUnusedParameters = "find_unused_parameters";
constexpr std::string_view kSyncBatchNorm = "sync_batchnorm";
constexpr std::string_view kDetectAnomaly = "detect_anomaly";
constexpr std::string_view kBucketMegabytes = "bucket_cap_mb";
constexpr std::string_view kOverlapCommunication = "overlap_comm";
constexpr std::string_view kParallelism = "parallelism";  // `DDP`, `FSDP`: a strategy named with no sizes.
constexpr std::string_view kPrecision = "precision";
constexpr std::string_view kParameterType = "parameter_type";  // `bfloat16`. Gradients have it too, unlike autocast's.
constexpr std::string_view kSocketThreads = "socket threads";  // Those that NCCL says it has started.
constexpr std::string_view kModel = "model";
constexpr std::string_view kInputShape = "input shape";
constexpr std::string_view kGpuModel = "GPU";
constexpr std::string_view kTorch = "torch";
constexpr std::string_view kNccl = "NCCL";

struct Setting {
  SettingKind kind;
  std::string key;
  std::string value;
};

// A command that starts training.
struct Launch {
  std::string launcher;  // The innermost: `torchrun`, `accelerate`, `python`, ...
  std::string script;
  std::string master;
  std::string backend;
  bool on_every_host = false;  // srun or mpirun starts it.
  int hosts = -1;
  int ranks_per_host = -1;
  int host_index = -1;
};

// A process announcing its place in a group. Its rank is in the scope.
struct Member {
  int group_size = -1;
  bool of_subgroup = false;  // From NCCL or gloo, which number ranks within each of many groups.
  int local_rank = -1;
  std::string device;  // A bus id from NCCL, else an index among the devices that the process sees.
};

// The start of a run that prose or a table sets apart. A row lasts until a label with no name.
struct RunLabel {
  std::string name;
  bool is_table_row = false;
  int64_t table_line = 0;    // Rows with the same value belong to one table.
  bool is_sentence = false;  // Read from free text, so the report says what was understood.
};

enum class InterfaceRole { kListed, kBootstrap, kData };

struct Interface {
  InterfaceRole role;
  std::string name;
  std::string address;
  std::optional<double> bits_per_second;
  bool is_down = false;
};

enum class TransportKind { kPeerToPeer, kSharedMemory, kSocket, kRdma };

struct Transport {
  TransportKind kind;
  bool carries_data = false;  // A `via` line, rather than a network that was merely chosen.
};

struct RdmaDevice {
  std::string name;
  std::optional<bool> active;
  std::optional<double> bits_per_second;
};

struct HostAlias {
  std::string name;
  std::string address;
};

struct Link {
  std::string from;
  std::string to;
  std::optional<double> bits_per_second;
  std::optional<double> latency_seconds;
  bool inside_host = false;
  bool from_collective = false;  // The bus bandwidth of nccl-tests.
};

struct GpuState {
  int index = -1;
  std::optional<double> utilization_percent;
  std::optional<double> celsius;
  std::optional<double> clock_mhz;
  std::optional<double> max_clock_mhz;
  std::optional<double> performance_state;
  std::optional<double> pcie_generation;
  std::optional<double> pcie_width;
  std::optional<double> max_pcie_width;
  bool slowed = false;  // A thermal or hardware slowdown is active.
  bool power_capped = false;
};

// How two GPUs of a host are joined, in nvidia-smi's words: NV2, PIX, PXB, PHB, NODE or SYS.
struct GpuPath {
  int from = 0;
  int to = 0;
  std::string kind;
};

struct GpuProcess {
  int gpu = 0;
  int pid = 0;
};

struct Probe;
using SharedProbe = std::shared_ptr<const Probe>;
struct Watch;
using SharedWatch = std::shared_ptr<const Watch>;

using FactValue = std::variant<Quantity, Setting, Event, Launch, Member, RunLabel, Progress, Interface, Transport,
                               RdmaDevice, HostAlias, Link, GpuState, GpuPath, GpuProcess, Call, Collective, Profile,
                               Recording, SharedProbe, SharedWatch>;

template <typename T>
struct Fact {
  T value;
  Scope scope;
  Basis basis = Basis::kMeasured;
  Source source;
};

// A fact's place while its line is still in memory. Nothing is copied unless the fact is kept.
struct Origin {
  int64_t line = 0;
  std::string_view text;
  Scope scope;
  bool may_be_cut = false;  // The last line of a file that does not end in a newline.
};

// Receives the facts of one input, in the order of its lines.
class FactSink {
 public:
  virtual ~FactSink() = default;
  virtual void Add(const FactValue& value, const Origin& origin, Basis basis) = 0;
  // For a fact whose parts each cite a line.
  virtual Source SourceOf(int64_t line, std::string_view text) const = 0;
};

}  // namespace paceline
