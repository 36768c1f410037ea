#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "model/tunables.h"

namespace paceline {

struct TuneOptions {
  std::vector<std::string> command;
  std::filesystem::path out;
  bool allows_lossy = false;
  std::chrono::milliseconds budget = std::chrono::minutes(15);
  std::function<void(const std::string&)> tell;  // Progress.
  std::function<bool()> is_interrupted;
};

// What all hosts run in one trial.
struct TrialOrder {
  int number = 1;
  TunedSettings settings;
  bool redraws = false;  // The data set draws other random numbers than it would.
  int length = 1;        // As a multiple of the usual.
};

}  // namespace paceline
