#pragma once

#include <vector>

#include "checks/check.h"

namespace paceline {

const std::vector<Check>& AllChecks();

Check PortInUseCheck();
Check VersionMismatchCheck();
Check InterfaceNotFoundCheck();
Check LoopbackHostnameCheck();
Check WrongInterfaceCheck();
Check FirewallBlockedCheck();
Check RendezvousUnreachableCheck();
Check DuplicateGpuCheck();
Check SmallShmCheck();
Check CudaFaultCheck();
Check MtuMismatchCheck();
Check AllReduceFailsCheck();
Check SlowDeviceCheck();
Check GpuInUseCheck();
Check RdmaMisconfiguredCheck();
Check WorldSizeMismatchCheck();
Check P2pBrokenCheck();
Check UnusedParametersErrorCheck();
Check CollectiveMismatchCheck();
Check JobErrorCheck();
Check KilledCheck();
Check StuckRankCheck();
Check AccumulationSyncCheck();
Check SocketFallbackCheck();
Check CpuOversubscribedCheck();
Check GpuThrottledCheck();
Check NarrowPcieCheck();
Check CheckpointStallCheck();
Check EvaluationBoundCheck();
Check IntermittentStallsCheck();
Check SlowingDownCheck();
Check MemoryGrowthCheck();
Check UnevenWorkCheck();
Check LoopOverheadCheck();
Check InputBoundCheck();
Check GenerationBoundCheck();
Check OffloadBoundCheck();
Check SerialGpusCheck();
Check SlowRankCheck();
Check GlooOnGpusCheck();
Check PipelineBubbleCheck();
Check ShardedAcrossHostsCheck();
Check SlowNetworkCheck();
Check NotDistributedCheck();
Check NoDistributedSamplerCheck();
Check DebugModeOnCheck();
Check SyncBatchnormCheck();
Check UnusedParametersCheck();
Check DeviceCopiesCheck();
Check HostSyncCheck();
Check SmallCollectivesCheck();
Check PoorOverlapCheck();
Check SlowGpuLinkCheck();
Check GpuStarvedCheck();
Check ExposedCommunicationCheck();
Check PoorScalingCheck();
Check RegressionCheck();

}  // namespace paceline
