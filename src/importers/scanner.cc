#include "importers/scanner.h"

#include <algorithm>
#include <future>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "importers/registry.h"
#include "importers/text/line_reader.h"
#include "importers/text/timestamp.h"
#include "importers/text/trigger_set.h"

namespace paceline {
namespace {

constexpr size_t kBatchBytes = 256 << 10;
constexpr size_t kCacheLineBytes = 64;  // What one thread writes for each record must share none with the other.

using Importers = std::vector<std::unique_ptr<Importer>>;

// The triggers of all importers.
class TriggerTable {
 public:
  struct Owner {
    size_t importer;
    int trigger;
  };

  explicit TriggerTable(const Importers& importers) : set_(Collect(importers)) {}

  TriggerSet& set() { return set_; }
  Owner OwnerOf(int index) const { return owners_[index]; }

 private:
  std::vector<std::string> Collect(const Importers& importers) {
    std::vector<std::string> expressions;
    for (size_t importer = 0; importer < importers.size(); ++importer) {
      int trigger = 0;
      for (std::string& expression : importers[importer]->Triggers()) {
        expressions.push_back(std::move(expression));
        owners_.push_back({importer, trigger++});
      }
    }
    return expressions;
  }

  std::vector<Owner> owners_;
  TriggerSet set_;
};

// It is kept from file to file, with all that it has compiled.
TriggerTable& SharedTriggers() {
  thread_local TriggerTable table(MakeImporters());
  return table;
}

// The records of one chunk with the triggers that they matched, copied so that the next chunk can be read meanwhile.
class alignas(kCacheLineBytes) Batch {
 public:
  void Add(const Line& line, TriggerSet& triggers) {
    triggers.FindAll(line.text, matched_);
    records_.push_back({line, text_.size(), matched_.size()});
    text_ += line.origin.text;
  }

  // Only the last few records are searched, since most logs stamp every line or none.
  std::optional<double> FindLastTime() {
    constexpr size_t kRecordsSearched = 20;
    for (size_t back = 1; back <= std::min(records_.size(), kRecordsSearched); ++back) {
      if (const std::optional<double> time = FindTimeOfYear(LineAt(records_.size() - back).origin.text)) return time;
    }
    return std::nullopt;
  }

  template <typename Visit>
  void Drain(Visit visit) {
    for (size_t i = 0, first = 0; i < records_.size(); first = records_[i++].end_of_matches)
      visit(LineAt(i), std::span<const int>(matched_).subspan(first, records_[i].end_of_matches - first));
    records_.clear();
    text_.clear();
    matched_.clear();
  }

 private:
  struct Record {
    Line line;  // Its text is the end of its origin's.
    size_t offset;
    size_t end_of_matches;
  };

  // Points the record's line at our copy of its text.
  const Line& LineAt(size_t index) {
    Line& line = records_[index].line;
    const size_t size = line.origin.text.size();
    line.origin.text = std::string_view(text_).substr(records_[index].offset, size);
    line.text = line.origin.text.substr(size - line.text.size());
    return line;
  }

  std::vector<Record> records_;
  std::string text_;
  std::vector<int> matched_;
};

// Sends each line to the importers that it triggers and to those in the middle of a block.
class alignas(kCacheLineBytes) Dispatcher {
 public:
  explicit Dispatcher(std::vector<std::string>& formats) : formats_(formats) {
    for (size_t index = 0; index < importers_.size(); ++index) {
      if (importers_[index]->InBlock()) in_block_.push_back(index);
    }
  }

  void Dispatch(const Line& line, std::span<const int> matched) {
    due_.swap(in_block_);
    in_block_.clear();
    const bool has_blocks = !due_.empty();
    for (const int index : matched) due_.push_back(triggers_.OwnerOf(index).importer);
    if (has_blocks) std::ranges::sort(due_);
    due_.erase(std::unique(due_.begin(), due_.end()), due_.end());
    // A row belongs to its table, whatever else its cells look like.
    const auto claims_first = [&](size_t index) {
      return importers_[index]->IsFallback() && importers_[index]->InBlock();
    };
    if (has_blocks) std::stable_partition(due_.begin(), due_.end(), claims_first);

    bool understood = false;
    bool claimed = false;
    for (const size_t index : due_) {
      Importer& importer = *importers_[index];
      if ((understood && importer.IsFallback()) || (claimed && !importer.InBlock())) continue;
      const bool is_exclusive = has_blocks && claims_first(index);
      const std::string_view format = importer.Read(line, TriggersOf(index, matched));
      if (importer.InBlock()) in_block_.push_back(index);
      if (format == kNotMine) continue;
      understood = true;
      claimed |= is_exclusive;
      if (std::ranges::find(formats_, format) == formats_.end()) formats_.emplace_back(format);
    }
  }

  void Finish() {
    for (const auto& importer : importers_) importer->Finish();
  }

 private:
  const Triggered& TriggersOf(size_t importer, std::span<const int> matched) {
    triggered_.clear();
    for (const int index : matched) {
      const TriggerTable::Owner owner = triggers_.OwnerOf(index);
      if (owner.importer == importer) triggered_.push_back(owner.trigger);
    }
    return triggered_;
  }

  const TriggerTable& triggers_ = SharedTriggers();
  Importers importers_ = MakeImporters();
  std::vector<std::string>& formats_;
  std::vector<size_t> in_block_;
  // Kept between lines only to save allocations.
  std::vector<size_t> due_;
  Triggered triggered_;
};

}  // namespace

// One batch is imported while the next is split into lines and matched.
ScanResult ScanText(ByteSource& source, FactSink& sink, size_t patience_bytes) {
  ScanResult result;
  Dispatcher dispatcher(result.formats);
  const auto import = [&](Batch& batch) {
    if (const std::optional<double> time = batch.FindLastTime()) result.last_time = time;
    batch.Drain([&](const Line& line, std::span<const int> matched) { dispatcher.Dispatch(line, matched); });
  };
  Batch filling;
  Batch importing;
  std::future<void> imported;
  TriggerSet& triggers = SharedTriggers().set();
  LineReader reader(sink, result.limits, [&](const Line& line) { filling.Add(line, triggers); });
  try {
    size_t bytes_read = 0;
    size_t bytes_waiting = 0;
    for (std::string_view chunk = source.Next(); !chunk.empty(); chunk = source.Next()) {
      reader.Add(chunk);
      bytes_read += chunk.size();
      if ((bytes_waiting += chunk.size()) < kBatchBytes) continue;
      if (imported.valid()) imported.get();
      if (bytes_read > patience_bytes && result.formats.empty()) {
        import(filling);
        result.gave_up = result.formats.empty() && !source.Next().empty();
        if (result.formats.empty()) break;
      }
      std::swap(filling, importing);
      imported = std::async([&] { import(importing); });
      bytes_waiting = 0;
    }
  } catch (const Error& error) {
    result.damage = error.what();
  }
  reader.Finish();
  if (imported.valid()) imported.get();
  import(filling);
  dispatcher.Finish();
  result.limits.Merge(reader.limits());
  return result;
}

}  // namespace paceline
