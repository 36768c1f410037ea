#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/host_network.h"
#include "model/source.h"

// What `paceline probe` saw. docs/formats.md has the file that it is read from.

namespace paceline {

// How an attempt to connect, or to join the rendezvous, ended.
enum class Contact {
  kOk,
  kName,      // The name does not resolve.
  kRoute,     // No route leads there, or no host on the segment has the address.
  kRefused,   // Nothing listens.
  kBlocked,   // The host is on the segment, but drops or rejects the connection.
  kFiltered,  // No answer or a rejection from beyond the segment.
  kStranger,  // Something else answers.
  kOwn,       // Not tried: the address is the dialler's too, or IPv6's link-local.
  kPortTaken,
  kToken,
  kLost,  // It had joined.
};
constexpr std::array kContactNames = {"ok",       "name", "route",      "refused", "blocked", "filtered",
                                      "stranger", "own",  "port-taken", "token",   "lost"};
constexpr const char* NameOf(Contact contact) { return kContactNames[static_cast<size_t>(contact)]; }

struct ProbedText {
  std::string value;
  Source source;
};

struct ProbedGpu {
  int index = 0;
  std::string name;
  std::vector<Source> processes;
};

// The speed of one matrix product.
struct Product {
  std::string device;  // `GPU 1`, `CPU`
  std::string model;
  double gigaflops = 0;
  Source source;
};

// One host's part in a real all-reduce.
struct Trial {
  std::string backend;
  bool has_p2p_off = false;
  std::string result;  // `ok`, `hung` or `failed`
  std::string stage;   // The last one that it reached.
  std::string error;
  double bits_per_second = 0;  // Bus bandwidth.
  Source source;
};

struct ProbedHost {
  std::string name;  // Unique in the probe.
  int index = 0;
  int expected_hosts = 1;
  int ranks = 1;
  std::string machine;  // The same for probes that share their interfaces.
  double cpus = 0;
  std::optional<double> shm_bytes;
  Source source;
  Source machine_source;

  Contact rendezvous = Contact::kOk;
  std::string master_address;  // What the master's name resolves to here.
  std::string path_address;    // Its end of the connection to the others.
  std::string seen_address;    // That end, as they see it.
  Source rendezvous_source;

  HostNetwork network;
  Source name_source;
  std::map<std::string, Source> variable_sources;
  std::map<std::string, ProbedText> versions;
  std::vector<Source> active_rdma_ports;
  std::optional<ProbedText> rdma_lack;  // `library` or `files`
  std::vector<ProbedGpu> gpus;
  std::string farthest_gpu_path;
  std::vector<Product> products;
  int devices = 0;  // The GPUs that torch can use and that are free.
  std::vector<Trial> trials;
  std::string untried;  // Why torch was not tried, or not to the end.

  bool IsBehindNat() const { return !seen_address.empty() && seen_address != path_address; }
};

// From one host to an address of another, on a port that the kernel picked. Hosts are positions in `Probe::hosts`.
struct Reach {
  size_t from = 0;
  size_t to = 0;
  std::string address;
  Contact result = Contact::kOk;
  Source source;
};

struct Transfer {
  size_t from = 0;
  size_t to = 0;
  std::string address;
  double bits_per_second = 0;
  double latency_seconds = 0;
  bool was_alone = false;            // No other transfer ran meanwhile.
  bool needs_small_packets = false;  // Those of the interface's own size never arrived.
  Source source;
};

struct Probe {
  int expected_hosts = 1;
  std::string master;
  int port = 0;
  std::string backend;            // Empty unless the user said.
  bool launcher_has_met = false;  // torchrun holds the master's port, so the probe used the next one.
  std::vector<ProbedHost> hosts;  // The one that wrote this comes first.
  std::vector<Reach> reaches;
  std::vector<Transfer> cards;  // To each of the usable interfaces of a host that has several.
  std::vector<Transfer> links;  // The best attempt for each pair and direction.
  Source source;
};

}  // namespace paceline
