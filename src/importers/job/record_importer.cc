#include "importers/job/record_importer.h"

#include <fmt/core.h>

#include "base/error.h"

namespace paceline {

std::string_view RecordImporter::Read(const Line& line, const Triggered& /*triggered*/) {
  if (line.origin.may_be_cut) return InBlock() ? format_ : kNotMine;
  const Record record = ParseRecord(line.text);
  if (record.type.starts_with("paceline-") && !record.fields.empty()) Finish();
  if (record.type == magic_) {
    if (record.Number("version") > newest_version_)
      throw Error(
          fmt::format("it is a {} of version {}, which needs a newer Paceline", format_, record.Text("version")));
    header_ = KeptLine(line);
  }
  if (!InBlock()) return kNotMine;
  Add(line, record);
  return format_;
}

void RecordImporter::Finish() {
  if (InBlock()) Complete(*header_);
  header_ = {};
}

}  // namespace paceline
