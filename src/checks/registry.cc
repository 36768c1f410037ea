#include "checks/registry.h"

namespace paceline {

const std::vector<Check>& AllChecks() {
  // The more specific come first: among findings that nothing else ranks, this is the order.
  static const std::vector<Check> checks = {
      PortInUseCheck(),
      VersionMismatchCheck(),
      InterfaceNotFoundCheck(),
      LoopbackHostnameCheck(),
      WrongInterfaceCheck(),
      FirewallBlockedCheck(),
      RendezvousUnreachableCheck(),
      DuplicateGpuCheck(),
      SmallShmCheck(),
      CudaFaultCheck(),
      RdmaMisconfiguredCheck(),
      WorldSizeMismatchCheck(),
      MtuMismatchCheck(),
      P2pBrokenCheck(),
      AllReduceFailsCheck(),
      UnusedParametersErrorCheck(),
      CollectiveMismatchCheck(),
      JobErrorCheck(),
      StuckRankCheck(),
      KilledCheck(),
      AccumulationSyncCheck(),
      SocketFallbackCheck(),
      CpuOversubscribedCheck(),
      GpuThrottledCheck(),
      SlowDeviceCheck(),
      GpuInUseCheck(),
      NarrowPcieCheck(),
      GenerationBoundCheck(),
      OffloadBoundCheck(),
      SerialGpusCheck(),
      InputBoundCheck(),
      SlowRankCheck(),
      SlowNetworkCheck(),
      GlooOnGpusCheck(),
      NotDistributedCheck(),
      NoDistributedSamplerCheck(),
      DebugModeOnCheck(),
      SyncBatchnormCheck(),
      UnusedParametersCheck(),
      DeviceCopiesCheck(),
      HostSyncCheck(),
      SmallCollectivesCheck(),
      PoorOverlapCheck(),
      SlowGpuLinkCheck(),
      GpuStarvedCheck(),
      ExposedCommunicationCheck(),
      PoorScalingCheck(),
      RegressionCheck(),
  };
  return checks;
}

}  // namespace paceline
