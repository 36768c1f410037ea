#include "model/trace.h"

namespace paceline {

void StepTimes::Add(const StepTimes& step, double count) {
  for (const auto figure :
       {&StepTimes::duration, &StepTimes::hidden_communication, &StepTimes::in_loader, &StepTimes::in_syncs})
    this->*figure += step.*figure / count;
  for (size_t part = 0; part < kPartCount; ++part) parts[part] += step.parts[part] / count;
}

StepTimes MeanStep(std::span<const Trace* const> traces) {
  StepTimes mean;
  for (const Trace* trace : traces) mean.Add(trace->mean, static_cast<double>(traces.size()));
  return mean;
}

PhaseSeconds PhasesOf(const StepTimes& step) {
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
