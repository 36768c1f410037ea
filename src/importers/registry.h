#pragma once

#include <memory>
#include <vector>

#include "importers/importer.h"

namespace paceline {

// A fresh set for one input, in the order in which they see a line.
std::vector<std::unique_ptr<Importer>> MakeImporters();

std::unique_ptr<Importer> MakeLaunchCommandImporter();
std::unique_ptr<Importer> MakeNcclImporter();
std::unique_ptr<Importer> MakeNcclTestsImporter();
std::unique_ptr<Importer> MakeWatchdogImporter();
std::unique_ptr<Importer> MakePySpyImporter();
std::unique_ptr<Importer> MakeAnnouncementImporter();
std::unique_ptr<Importer> MakeKnownMessageImporter();
std::unique_ptr<Importer> MakeTracebackImporter();
std::unique_ptr<Importer> MakeFaulthandlerImporter();
std::unique_ptr<Importer> MakeCppTerminateImporter();
std::unique_ptr<Importer> MakeTorchrunSummaryImporter();
std::unique_ptr<Importer> MakeEndingRuleImporter();
std::unique_ptr<Importer> MakeBarImporter();
std::unique_ptr<Importer> MakeOpenMmLabImporter();
std::unique_ptr<Importer> MakeMeterImporter();
std::unique_ptr<Importer> MakeDeepSpeedImporter();
std::unique_ptr<Importer> MakeMegatronImporter();
std::unique_ptr<Importer> MakeTorchtitanImporter();
std::unique_ptr<Importer> MakeFairseqImporter();
std::unique_ptr<Importer> MakeKerasImporter();
std::unique_ptr<Importer> MakeOwnReportImporter();
std::unique_ptr<Importer> MakePytorchCifarImporter();
std::unique_ptr<Importer> MakeTimeSeriesImporter();
std::unique_ptr<Importer> MakeInterludeImporter();
std::unique_ptr<Importer> MakeTransformersImporter();
std::unique_ptr<Importer> MakeLlamaFactoryImporter();
std::unique_ptr<Importer> MakeMsSwiftImporter();
std::unique_ptr<Importer> MakeVerlImporter();
std::unique_ptr<Importer> MakeUltralyticsImporter();
std::unique_ptr<Importer> MakeMllogImporter();
std::unique_ptr<Importer> MakeSwinImporter();
std::unique_ptr<Importer> MakeNanoGptImporter();
std::unique_ptr<Importer> MakeOffloadSectionImporter();
std::unique_ptr<Importer> MakePlacementImporter();
std::unique_ptr<Importer> MakeBenchmarkJsonImporter();
std::unique_ptr<Importer> MakeLabelledBarImporter();
std::unique_ptr<Importer> MakeProfilerTableImporter();
std::unique_ptr<Importer> MakeEnvironmentImporter();
std::unique_ptr<Importer> MakePackageImporter();
std::unique_ptr<Importer> MakeNvidiaSmiTableImporter();
std::unique_ptr<Importer> MakeNvidiaSmiQueryImporter();
std::unique_ptr<Importer> MakeNvidiaSmiCsvImporter();
std::unique_ptr<Importer> MakeNvidiaSmiTopologyImporter();
std::unique_ptr<Importer> MakeLspciImporter();
std::unique_ptr<Importer> MakeRdmaImporter();
std::unique_ptr<Importer> MakeEthtoolImporter();
std::unique_ptr<Importer> MakeIpAddrImporter();
std::unique_ptr<Importer> MakeHostsFileImporter();
std::unique_ptr<Importer> MakePingImporter();
std::unique_ptr<Importer> MakeIperfImporter();
std::unique_ptr<Importer> MakeCpuImporter();
std::unique_ptr<Importer> MakeRecordingImporter();
std::unique_ptr<Importer> MakeProbeImporter();
std::unique_ptr<Importer> MakeWatchImporter();
std::unique_ptr<Importer> MakeTableImporter();
std::unique_ptr<Importer> MakeProseImporter();
std::unique_ptr<Importer> MakeLoopImporter();
std::unique_ptr<Importer> MakeConfigImporter();
std::unique_ptr<Importer> MakeLayoutMessageImporter();
std::unique_ptr<Importer> MakeLayoutSettingImporter();

}  // namespace paceline
