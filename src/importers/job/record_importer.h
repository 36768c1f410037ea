#pragma once

#include "importers/importer.h"
#include "recording/format.h"

namespace paceline {

// Reads one of Paceline's own files, from its first line to the end or to the first line of another.
class RecordImporter : public Importer {
 public:
  RecordImporter(std::string_view magic, int newest_version, std::string_view format)
      : magic_(magic), newest_version_(newest_version), format_(format) {}

  std::vector<std::string> Triggers() const final { return {"^" + std::string(magic_) + "\t"}; }
  bool IsFallback() const final { return true; }
  bool InBlock() const final { return !header_.empty(); }
  std::string_view Read(const Line& line, const Triggered& triggered) final;
  void Finish() final;

 private:
  // Gets the first line too.
  virtual void Add(const Line& line, const Record& record) = 0;
  // Emits what is left, and forgets the file.
  virtual void Complete(const Line& header) = 0;

  std::string_view magic_;
  int newest_version_;
  std::string_view format_;
  KeptLine header_;
};

}  // namespace paceline
