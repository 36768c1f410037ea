#include "launch/setting_variables.h"

#include <fmt/core.h>

#include <algorithm>

#include "host/interfaces.h"

namespace paceline {
namespace {

std::string InterfaceValue(const Tunable& tunable, Library library, const std::string& value) {
  const HostNetwork network = ReadHostNetwork();
  const auto own = std::ranges::find_if(network.addresses, [&](const InterfaceAddress& entry) {
    return entry.is_running && (entry.network == value || entry.interface == value);
  });
  if (own == network.addresses.end())
    throw Error(fmt::format("{} is {}, but this host has no such interface or network.", tunable.name, value));
  return network.ValueFor(library, {*own});
}

}  // namespace

Variables VariablesFor(const TunedSettings& settings) {
  Variables variables = {{"PACELINE_SETTINGS", FormatSettings(settings)}};
  for (const auto& [name, value] : settings) {
    if (name == tunable::kThreads.name) variables["OMP_NUM_THREADS"] = variables["MKL_NUM_THREADS"] = value;
    if (name == tunable::kAlgorithm.name) variables["NCCL_ALGO"] = value;
    if (name == tunable::kSocketThreads.name) {
      variables["NCCL_SOCKET_NTHREADS"] = value;
      variables["NCCL_NSOCKS_PERTHREAD"] = std::to_string(kSocketsForThread);
    }
    for (const auto& [tunable, library] :
         {std::pair(tunable::kGlooInterface, Library::kOfGloo), std::pair(tunable::kNcclInterface, Library::kOfNccl)}) {
      if (name == tunable.name) variables[VariableOf(library)] = InterfaceValue(tunable, library, value);
    }
  }
  return variables;
}

}  // namespace paceline
