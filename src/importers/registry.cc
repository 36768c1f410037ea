#include "importers/registry.h"

#include "importers/endings/rules.h"

namespace paceline {

std::vector<std::unique_ptr<Importer>> MakeImporters() {
  // Labels, commands and start-up lines come first: in a paste that lost its line breaks, they begin the run whose
  // progress follows on the same line. Fallbacks follow, the strictest first. The layout's importers come last, so that
  // they share a line and never keep a fallback from it.
  constexpr std::array kFactories = {
      MakeLabelledBarImporter,
      MakeLaunchCommandImporter,
      MakeNcclImporter,
      MakeNcclTestsImporter,
      MakeWatchdogImporter,
      MakePySpyImporter,
      MakeAnnouncementImporter,
      MakeKnownMessageImporter,
      MakeBarImporter,
      MakeOpenMmLabImporter,
      MakeMeterImporter,
      MakeDeepSpeedImporter,
      MakeMegatronImporter,
      MakeTorchtitanImporter,
      MakeFairseqImporter,
      MakeKerasImporter,
      MakePytorchCifarImporter,
      MakeTimeSeriesImporter,
      MakeTransformersImporter,
      MakeLlamaFactoryImporter,
      MakeMsSwiftImporter,
      MakeVerlImporter,
      MakeUltralyticsImporter,
      MakeMllogImporter,
      MakeSwinImporter,
      MakeNanoGptImporter,
      MakeOffloadSectionImporter,
      MakeBenchmarkJsonImporter,
      MakeProfilerTableImporter,
      MakeTracebackImporter,
      MakeFaulthandlerImporter,
      MakeCppTerminateImporter,
      MakeTorchrunSummaryImporter,
      MakeEndingRuleImporter,
      MakeAppendedJobImporter,
      MakeClosingWordsImporter,
      MakeInterludeImporter,
      MakeEnvironmentImporter,
      MakePackageImporter,
      MakeNvidiaSmiTableImporter,
      MakeNvidiaSmiQueryImporter,
      MakeNvidiaSmiCsvImporter,
      MakeNvidiaSmiTopologyImporter,
      MakeLspciImporter,
      MakeRdmaImporter,
      MakeEthtoolImporter,
      MakeIpAddrImporter,
      MakeHostsFileImporter,
      MakePingImporter,
      MakeIperfImporter,
      MakeCpuImporter,
      MakeRecordingImporter,
      MakeProbeImporter,
      MakeWatchImporter,
      MakeOwnReportImporter,
      MakeTableImporter,
      MakeProseImporter,
      MakeLoopImporter,
      MakeConfigImporter,
      MakeLayoutMessageImporter,
      MakeLayoutSettingImporter,
      MakePlacementImporter,
  };
  std::vector<std::unique_ptr<Importer>> importers;
  importers.reserve(kFactories.size());
  for (const auto make : kFactories) importers.push_back(make());
  return importers;
}

}  // namespace paceline
