#include "ingest/inputs.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <span>

#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "importers/archive/unpacking.h"
#include "ingest/file_reader.h"
#include "ingest/tracker_runs.h"

namespace paceline {
namespace {

namespace fs = std::filesystem;

constexpr int kMissesOfOneKind = 50;     // After this many, files named alike in a folder are a data set.
constexpr size_t kMostSkipsListed = 10;  // Further ones are counted by folder.
constexpr int kDeepestArchive = 2;
// An archive that a folder offers is taken for a data set past these.
constexpr uintmax_t kLargestOfferedArchiveBytes = 1'000'000'000;
constexpr size_t kPatienceMembers = 1000;

constexpr std::string_view kWhatItReads =
    "Paceline reads training logs and progress bars; NCCL, gloo and torchrun output;\n"
    "what `paceline run` and `probe` save; profiler traces; Flight Recorder dumps;\n"
    "wandb runs, TensorBoard's events and Nsight Systems' SQLite export; notebooks;\n"
    "launch commands and job scripts; tables of timings; profiler tables;\n"
    "collect_env and package lists; and the output of nvidia-smi, iperf, nccl-tests,\n"
    "ip addr, ethtool, ibstat, lspci, ping and top.";

// Why a file in a folder need not even be opened.
std::optional<std::string> ReasonToPassOver(const fs::path& path) {
  const std::string extension = Lower(path.extension().string());
  if (IsOneOf(extension, {".pt",   ".pth",    ".ckpt",    ".safetensors", ".bin", ".npy",  ".npz",     ".h5",
                          ".onnx", ".distcp", ".parquet", ".arrow",       ".jpg", ".jpeg", ".png",     ".wav",
                          ".flac", ".mp3",    ".mp4",     ".so",          ".pyc", ".mdb",  ".tfrecord"})) {
    return "a checkpoint or data";
  }
  if (IsWandbsOwn(path.native())) return "wandb's own log or copy";
  // Source and its manuals mention every option and message, whether or not a run used it.
  if (IsOneOf(extension, {".py", ".cc", ".cpp", ".cu", ".h", ".rst", ".html"}) || path.stem() == "README")
    return "source or documentation";
  return std::nullopt;
}

// The same for an archive or a compressed file, other than a gzipped log.
std::optional<std::string> ReasonToLeavePacked(const fs::path& path) {
  static const Pattern packed(R"(^(.+?)(?:\.tar(?:\.(?:gz|xz|zst|bz2|lz4))?|\.(?:tgz|txz|zip|xz|zst|bz2|lz4))$)");
  const std::string_view stem = packed.Capture(path.native());
  std::error_code error;
  if (stem.empty()) return std::nullopt;
  if (fs::exists(stem, error)) return "it seems to be unpacked beside itself; name it to read it";
  if (fs::file_size(path, error) > kLargestOfferedArchiveBytes && !error && !IsNamedAsLog(path.filename().native()))
    return "packed, and as large as a data set; name it to read it";
  return std::nullopt;
}

bool IsNamedAsTool(std::string_view name) {
  return name.starts_with('.') || IsOneOf(name, {"__pycache__", "node_modules", "site-packages", "__MACOSX"});
}

bool IsToolFolder(const fs::path& path) {
  std::error_code ignored;
  // The run that wandb links to is read under its own name.
  const bool is_second_name = path.filename() == "latest-run" && fs::is_symlink(path, ignored) &&
                              fs::exists(path.parent_path() / fs::canonical(path, ignored).filename(), ignored);
  return IsNamedAsTool(path.filename().native()) || is_second_name || fs::exists(path / "pyvenv.cfg", ignored);
}

size_t PatienceFor(std::string_view name) {
  return IsNamedAsLog(name) || Contains(name, "log") ? kWholeFile : kPatienceBytes;
}

class InputReader {
 public:
  explicit InputReader(std::vector<InputSummary>& inputs) : inputs_(inputs) {}

  void Read(const std::string& path) {
    std::error_code ignored;
    if (path != "-" && fs::is_directory(path, ignored)) return ReadFolder(path);
    if (path == "-" && isatty(STDIN_FILENO) != 0) fmt::print(stderr, "Paste the text, then press Ctrl-D.\n");
    if (IsNew(path)) Add(ReadFile(path, kWholeFile, false));
  }

  void Read(std::unique_ptr<ByteSource> source, const std::string& name) {
    Unpacker unpacker(0);
    Add(ReadStream([&] { return std::move(source); }, {name, kWholeFile}, unpacker));
  }

  Observations Finish() { return files_.Finish(inputs_); }

 private:
  // The files of a folder whose names differ only in their numbers.
  struct Namesakes {
    int misses = 0;  // In a row. A file that is read makes up for as many again.
    size_t unopened = 0;
  };

  // A file, or a member of an archive.
  struct Place {
    std::string name;
    size_t patience_bytes;
    bool is_on_disk = false;
    bool is_offered = false;  // By a folder or an archive, rather than named.
    int depth = 0;            // The archives around it.
  };

  void Add(const InputSummary& input) {
    if (input.files > 0) inputs_.push_back(input);
  }

  // Of the files that hold nothing, only the first few are listed, and the rest are counted in `unlisted`.
  void AddOffered(const InputSummary& input, InputSummary& unlisted) {
    if (input.files == 0) return;
    if (input.skipped && !input.unreadable && !input.warning && ++skips_ > kMostSkipsListed) {
      ++unlisted.files;
    } else {
      inputs_.push_back(input);
    }
  }

  // A file that is given twice, or reached through a link, must not count as two runs.
  bool IsNew(const fs::path& path) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    return seen_.insert(error ? path : real).second;
  }

  InputSummary ReadFile(const std::string& path, size_t patience_bytes, bool is_offered) {
    std::error_code error;
    const bool is_on_disk = path != "-" && fs::is_regular_file(path, error);
    const uintmax_t size = is_on_disk ? fs::file_size(path, error) : 0;
    Unpacker unpacker(error ? 0 : size);
    return ReadStream([&] { return OpenFile(path); },
                      {path == "-" ? "stdin" : path, patience_bytes, is_on_disk, is_offered}, unpacker);
  }

  // An archive adds its members to the inputs, and the result stands for no file unless something went wrong.
  InputSummary ReadStream(const std::function<std::unique_ptr<ByteSource>()>& open, const Place& place,
                          Unpacker& unpacker) {
    InputSummary input{place.name};
    const bool was_cut = unpacker.is_cut();
    const size_t damaged_members = unpacker.damaged_members();
    const size_t first_segment = files_.segments().size();
    try {
      std::unique_ptr<PeekableSource> source = unpacker.Open(open());
      if (LooksLikeArchive(source->head()) && !IsNamedAsWorkbook(place.name) && place.depth < kDeepestArchive)
        return ReadArchive(*source, place, unpacker);
      input = files_.Read(std::move(source), place.name, place.is_on_disk && !unpacker.has_unpacked(),
                          place.patience_bytes);
    } catch (const Error& error) {
      input.skipped = error.what();
      input.unreadable = true;
    }
    if (unpacker.damaged_members() > damaged_members && !input.skipped) {
      files_.segments().resize(first_segment);
      return {.path = place.name, .skipped = input.warning.value_or("it is damaged"), .unreadable = true};
    }
    if (was_cut || !unpacker.is_cut() || place.depth > 0) return input;
    if (input.skipped) return {.path = place.name, .skipped = "it is cut off or damaged", .unreadable = true};
    if (!input.warning) input.warning = "it is cut off";
    return input;
  }

  // Reads it like a folder of its name.
  InputSummary ReadArchive(PeekableSource& source, const Place& place, Unpacker& unpacker) {
    const size_t first_input = inputs_.size();
    const size_t first_segment = files_.segments().size();
    InputSummary unlisted{.path = place.name, .skipped = "more files with nothing to read", .files = 0};
    std::optional<std::string> loss;
    size_t members = 0;
    const auto has_read = [&] {
      return std::any_of(inputs_.begin() + static_cast<ptrdiff_t>(first_input), inputs_.end(),
                         [](const InputSummary& input) { return !input.skipped; });
    };
    try {
      unpacker.ForEachMember(source, [&](const std::string& name, std::unique_ptr<ByteSource> member) {
        if (place.is_offered && members++ == kPatienceMembers && !has_read()) {
          loss = "its first 1,000 members hold nothing known, which is the limit in a folder. Name it to read it all";
          return false;
        }
        AddOffered(ReadMember(name, std::move(member), place, unpacker), unlisted);
        return true;
      });
      if (unpacker.is_cut()) loss = "it is cut off";
    } catch (const DamagedTar& error) {
      inputs_.resize(first_input);
      files_.segments().resize(first_segment);
      return {.path = place.name, .skipped = error.what(), .unreadable = true};
    } catch (const Error& error) {
      loss = error.what();
    }
    const bool is_read = has_read();
    const auto by_path = [](const std::string& a, const std::string& b) { return fs::path(a) < fs::path(b); };
    std::ranges::stable_sort(std::span(inputs_).subspan(first_input), by_path, &InputSummary::path);
    std::ranges::stable_sort(std::span(files_.segments()).subspan(first_segment), by_path,
                             [](const Run& segment) -> const std::string& { return segment.files[0]; });
    Add(unlisted);
    if (loss && is_read) return {.path = place.name, .formats = {"archive"}, .warning = loss};
    if (loss) return {.path = place.name, .skipped = loss, .unreadable = true};
    if (inputs_.size() == first_input)
      return {.path = place.name, .skipped = "an archive with no files outside hidden folders"};
    return {.files = 0};
  }

  InputSummary ReadMember(const std::string& name, std::unique_ptr<ByteSource> member, const Place& archive,
                          Unpacker& unpacker) {
    // macOS adds a `._NAME` for each file.
    std::vector<std::string_view> folders = Split(name, "/");
    folders.pop_back();
    if (std::ranges::any_of(folders, IsNamedAsTool) || BaseName(name).starts_with("._")) return {.files = 0};
    const std::string path = archive.name + "/" + name;
    if (std::optional<std::string> reason = ReasonToPassOver(path)) return {.path = path, .skipped = std::move(reason)};
    if (!seen_.insert(path).second) return {.path = path, .skipped = "already read"};
    return ReadStream([&] { return std::move(member); },
                      {path, PatienceFor(BaseName(name)), false, true, archive.depth + 1}, unpacker);
  }

  void ReadFolder(const fs::path& folder) {
    if (!IsNew(folder)) return;
    std::error_code error;
    std::vector<fs::directory_entry> entries;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
         entry.increment(error))
      entries.push_back(*entry);
    if (error) inputs_.push_back({.path = folder.string(), .skipped = error.message(), .unreadable = true});
    std::ranges::sort(entries, {},
                      [](const fs::directory_entry& entry) -> const std::string& { return entry.path().native(); });

    std::map<std::string, Namesakes> namesakes;
    InputSummary unlisted{.path = folder.string(), .skipped = "more files with nothing to read", .files = 0};
    for (const fs::directory_entry& entry : entries) {
      const fs::path path = entry.path().lexically_normal();
      if (entry.is_directory(error)) {
        if (!IsToolFolder(path)) ReadFolder(path);
        continue;
      }
      AddOffered(ReadEntry(entry, path, namesakes), unlisted);
    }
    Add(unlisted);
    for (const auto& [name, alike] : namesakes) {
      if (alike.unopened == 0) continue;
      const std::string warning = fmt::format(
          "{} named like {} held nothing known, which is the limit, so {} more went unread. Name a file to read it",
          Plural(kMissesOfOneKind, "file"), name, alike.unopened);
      inputs_.push_back({.path = folder.string(),
                         .skipped = "named like many with nothing to read",
                         .warning = warning,
                         .files = alike.unopened});
    }
  }

  // A file that goes unread for its namesakes is counted there, and the result stands for no file.
  InputSummary ReadEntry(const fs::directory_entry& entry, const fs::path& path,
                         std::map<std::string, Namesakes>& namesakes) {
    static const Pattern digits(R"(\d+)");
    if (std::optional<std::string> reason = ReasonToPassOver(path))
      return {.path = path.string(), .skipped = std::move(reason)};
    if (std::optional<std::string> reason = ReasonToLeavePacked(path))
      return {.path = path.string(), .skipped = std::move(reason)};
    std::error_code error;
    if (entry.is_socket(error) && path.filename().string().starts_with(".paceline-")) return {.files = 0};  // Our own.
    // Opening a pipe would wait for ever. A broken link is opened, for its error.
    if (!entry.is_regular_file(error) && !error) return {.path = path.string(), .skipped = "not a regular file"};
    const std::string name = path.filename().string();
    Namesakes& alike = namesakes[digits.ReplaceAll(name, "#")];
    if (alike.misses >= kMissesOfOneKind && !IsNamedAsLog(name)) {
      ++alike.unopened;
      return {.files = 0};
    }
    if (!IsNew(path)) return {.path = path.string(), .skipped = "already read"};
    InputSummary input = ReadFile(path.string(), PatienceFor(name), true);
    alike.misses = input.skipped ? alike.misses + 1 : -kMissesOfOneKind;
    return input;
  }

  std::vector<InputSummary>& inputs_;
  FileReader files_;
  std::set<fs::path> seen_;
  size_t skips_ = 0;
};

}  // namespace

Observations ReadInputs(const std::vector<std::string>& paths, std::vector<InputSummary>& inputs) {
  std::vector<InputSummary> own;
  InputReader reader(own);
  for (const std::string& path : paths) reader.Read(path);
  Observations observations = reader.Finish();
  if (std::ranges::all_of(own, [](const InputSummary& input) { return input.skipped.has_value(); })) {
    std::string message = fmt::format("nothing usable in {}.\n", Join(paths, ", "));
    std::stable_partition(own.begin(), own.end(),
                          [](const InputSummary& input) { return input.warning || input.unreadable; });
    for (size_t i = 0; i < std::min(own.size(), kMostSkipsListed); ++i)
      message += fmt::format("  {}: {}\n", own[i].path, own[i].warning.value_or(own[i].skipped.value_or("")));
    throw Error(message.append(kWhatItReads));
  }
  inputs.insert(inputs.end(), own.begin(), own.end());
  return observations;
}

Observations ReadBytes(std::unique_ptr<ByteSource> source, const std::string& name, std::vector<InputSummary>& inputs) {
  InputReader reader(inputs);
  reader.Read(std::move(source), name);
  return reader.Finish();
}

InputSummary ReadText(const std::string& text, const std::string& name, Observations& observations) {
  Segmenter segmenter(name, observations);
  ScanResult result = ScanText(*OpenMemory(text, text.size()), segmenter, kWholeFile);
  segmenter.Finish(result.limits);
  return {.path = name, .formats = result.formats, .warning = WarningOf(result)};
}

}  // namespace paceline
