#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace paceline {

struct ProbeOptions {
  int hosts = 1;
  int index = -1;  // -1 if the launcher gives none: the host that has the master's address then leads.
  int ranks = 0;   // On this host; 0 for one on each GPU.
  std::string master = "127.0.0.1";
  int port = 29500;
  bool launcher_has_met = false;
  bool is_spare_process = false;  // The launcher started another on this host, which probes for both.

  std::chrono::milliseconds timeout = std::chrono::seconds(30);
  std::string token;
  std::string backend;  // Empty if the user did not say.
  bool uses_torch = true;
  std::string python;  // Empty for the first one with torch.
  std::filesystem::path trial_script;
  std::function<void(const std::string&)> tell = [](const std::string&) {};  // Progress.
};

// Sets this host's place from torchrun's flags, by name and without dashes in front, and failing those from the
// variables of torchrun, srun or mpirun. Throws Error.
void FindPlace(const std::map<std::string, std::string>& flags, ProbeOptions& options);

}  // namespace paceline
