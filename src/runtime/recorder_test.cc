#include "runtime/recorder.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <future>

#include "launch/run_folder.h"

namespace paceline {
namespace {

// On CUDA, backward's thread and the training thread both call it, while its own thread writes.
TEST(Recorder, LosesNothingThatSeveralThreadsAdd) {
  constexpr int kNotes = 2000;
  const std::filesystem::path folder = MakeRunFolder(testing::TempDir());
  static auto* recorder = new Recorder(folder, "launch");  // As in a job, it is never freed.
  const auto add = [&] {
    for (int i = 0; i < kNotes; ++i) {
      recorder->Note("key", "value");
      recorder->AddMarks(std::vector<double>{static_cast<double>(Mark::kOptimizerEnd), 1.0 * i, 0});
      if (i % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  };
  std::future<void> other = std::async(std::launch::async, add);
  add();
  other.get();
  recorder->Close();

  std::ifstream file(FilesIn(folder, {kRecordingExtension}).at(0));
  int notes = 0;
  for (std::string line; std::getline(file, line);) notes += line == "note\tkey=value" ? 1 : 0;
  EXPECT_EQ(notes, 2 * kNotes);
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace paceline
