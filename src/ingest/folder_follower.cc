#include "ingest/folder_follower.h"

#include <array>
#include <fstream>

#include "base/error.h"
#include "importers/job/recorded_process.h"
#include "ingest/inputs.h"

namespace paceline {

// The lines that the process keeps point at this sink, which hands their facts to the segmenter of the moment.
class FolderFollower::GrowingRecording : public FactSink {
 public:
  explicit GrowingRecording(std::string path) : path_(std::move(path)) {}

  InputSummary ReadInto(Observations& observations) {
    segmenter_.emplace(path_, observations);
    ReadAddedLines();
    if (!refusal_.empty() || lines_ == 0) return {.path = path_, .skipped = refusal_, .unreadable = !refusal_.empty()};
    RecordedProcess(process_).Complete();
    segmenter_->Finish(limits_);
    return {.path = path_, .formats = {"recording"}};
  }

  void Add(const FactValue& value, const Origin& origin, Basis basis) override {
    segmenter_->Add(value, origin, basis);
  }
  Source SourceOf(int64_t line, std::string_view text) const override { return segmenter_->SourceOf(line, text); }

 private:
  void ReadAddedLines() {
    std::ifstream file(path_, std::ios::binary);
    file.seekg(offset_);
    std::array<char, kChunkBytes> chunk;
    while (refusal_.empty() && file.read(chunk.data(), chunk.size()).gcount() > 0) {
      offset_ += file.gcount();
      unfinished_.append(chunk.data(), file.gcount());
      size_t start = 0;
      for (size_t end = 0; (end = unfinished_.find('\n', start)) != std::string::npos; start = end + 1)
        AddLine(std::string_view(unfinished_).substr(start, end - start));
      unfinished_.erase(0, start);
      if (unfinished_.size() > kLongestLineBytes) refusal_ = "it has a line of over 4 MB, which is the limit";
    }
  }

  void AddLine(std::string_view text) {
    const Record record = ParseRecord(text);
    if (++lines_ == 1 && (record.type != kRecordingMagic || record.Number("version") > kRecordingVersion))
      refusal_ = "it is no recording, or needs a newer Paceline";
    if (refusal_.empty())
      process_.Add({.text = text, .origin = {lines_, text}, .sink = this, .limits = &limits_}, record);
  }

  static constexpr size_t kChunkBytes = 64 << 10;
  static constexpr size_t kLongestLineBytes = 4 << 20;

  const std::string path_;
  std::streamoff offset_ = 0;
  std::string unfinished_;
  int64_t lines_ = 0;
  std::string refusal_;
  RecordedProcess process_;
  LimitsPassed limits_;
  std::optional<Segmenter> segmenter_;
};

FolderFollower::FolderFollower(std::filesystem::path folder) : folder_(std::move(folder)) {}
FolderFollower::~FolderFollower() = default;

Observations FolderFollower::Read(std::vector<InputSummary>& inputs) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, error)) {
    const std::string path = entry.path().string();
    if (!entry.is_regular_file(error) || entry.path().filename().native().starts_with('.')) continue;
    if (path.ends_with(kRecordingExtension)) {
      if (!recordings_.contains(path)) recordings_[path] = std::make_unique<GrowingRecording>(path);
      continue;
    }
    WholeFile& file = others_[path];
    if (const uintmax_t bytes = entry.file_size(error); bytes != file.bytes) {
      try {
        file = {bytes};
        file.observations = ReadInputs({path}, file.inputs);
      } catch (const Error&) {
        // It may be only begun, and is read again when it has grown.
      }
    }
  }
  Observations observations;
  for (const auto& [path, recording] : recordings_) inputs.push_back(recording->ReadInto(observations));
  for (const auto& [path, file] : others_) {
    const std::vector<Run>& segments = file.observations.segments;
    observations.segments.insert(observations.segments.end(), segments.begin(), segments.end());
    observations.machine.Append(file.observations.machine);
    inputs.insert(inputs.end(), file.inputs.begin(), file.inputs.end());
  }
  return observations;
}

}  // namespace paceline
