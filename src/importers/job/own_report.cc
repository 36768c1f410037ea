// The report of `paceline run`, which ends up in the job's log. Its tables and quotes are no output of the job.

#include "importers/registry.h"

namespace paceline {
namespace {

class OwnReportImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {R"(^[a-z-]+(?: \([a-z; ]+\))?  +\d+% of (?:each step|the run)$)", R"(^ *run  +ranks  +hosts  )",
            R"(^Where a step goes  +milliseconds$)", R"(^Where the run went  +\d)"};
  }

  bool IsFallback() const override { return true; }
  bool InBlock() const override { return is_in_section_; }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    is_in_section_ = !triggered.empty() || line.text.starts_with("  ");
    return is_in_section_ ? "paceline-report" : kNotMine;
  }

 private:
  bool is_in_section_ = false;
};

}  // namespace

std::unique_ptr<Importer> MakeOwnReportImporter() { return std::make_unique<OwnReportImporter>(); }

}  // namespace paceline
