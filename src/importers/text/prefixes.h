#pragma once

#include <set>
#include <string>
#include <string_view>

#include "importers/importer.h"

namespace paceline {

// Moves what srun, mpirun, torchrun, Ray, pdsh, docker, kubectl, journalctl and NCCL put before a message into the
// line's scope.
class PrefixStripper {
 public:
  void Strip(Line& line);

 private:
  bool StripPdshHost(Line& line);
  bool StripServiceName(Line& line);

  std::set<std::string, std::less<>> pdsh_hosts_;
  std::string last_service_;
};

// Where NCCL's `host:pid:tid [device] ` begins for the first NCCL message at or after `from`; npos if there is none.
size_t FindNcclPrefix(std::string_view text, size_t from);

}  // namespace paceline
