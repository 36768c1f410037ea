#include "model/trace.h"

namespace paceline {

StepTimes<double> MeanStep(std::span<const Trace* const> traces) {
  StepTimes<double> mean;
  const auto ranks = static_cast<double>(traces.size());
  for (const Trace* trace : traces) {
    for (const auto figure : {&StepTimes<double>::duration, &StepTimes<double>::hidden_communication,
                              &StepTimes<double>::in_loader, &StepTimes<double>::in_syncs})
      mean.*figure += trace->mean.*figure / ranks;
    for (size_t part = 0; part < kPartCount; ++part) mean.parts[part] += trace->mean.parts[part] / ranks;
  }
  return mean;
}

PhaseSeconds PhasesOf(const StepTimes<double>& step) {
  PhaseSeconds seconds;
  seconds[Phase::kStep] = step.duration;
  if (step.in_loader > 0) seconds[Phase::kData] = step.in_loader;  // Else the data may come another way.
  seconds[Phase::kForward] = step[Part::kForward];
  seconds[Phase::kBackward] = step[Part::kBackward];
  seconds[Phase::kOptimizer] = step[Part::kOptimizer];
  seconds[Phase::kCommunication] = step[Part::kCommunication];
  return seconds;
}

}  // namespace paceline
