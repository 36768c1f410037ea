// The C++ runtime's two lines about an exception that nothing caught.

#include <map>

#include "base/text.h"
#include "importers/endings/exception.h"
#include "importers/registry.h"

namespace paceline {
namespace {

constexpr size_t kMostWriters = 4096;
constexpr size_t kLongestTextBytes = 300;

class TerminateImporter : public Importer {
 public:
  std::vector<std::string> Triggers() const override {
    return {"terminate called after throwing an instance of '", R"(^ *what\(\): )"};
  }

  std::string_view Read(const Line& line, const Triggered& triggered) override {
    const std::pair writer(line.origin.scope.host, line.origin.scope.task);
    if (triggered[0] == 0) {
      if (types_.size() == kMostWriters) types_.clear();
      const std::string_view type = Before(After(line.text, "instance of '"), "'");
      // Python knows these classes by their bare names.
      types_[writer] =
          ToUtf8(StartsWithAny(type, {"c10::Dist", "gloo::Io"}) ? After(type, "::") : type, kLongestTextBytes);
      return "c++";
    }
    const auto type = types_.extract(writer);
    if (type.empty()) return kNotMine;
    const std::string message = ToUtf8(Trim(After(line.text, "what():")), kLongestTextBytes);
    const ExceptionOrigin origin = OriginOf({"RuntimeError", message});
    EmitException(line, {type.mapped(), message},
                  {.unwinding = Unwinding::kUncaught, .origin = origin, .first_line = line.origin.line});
    return "c++";
  }

 private:
  std::map<std::pair<std::string, int>, std::string> types_;  // By host and task.
};

}  // namespace

std::unique_ptr<Importer> MakeCppTerminateImporter() { return std::make_unique<TerminateImporter>(); }

}  // namespace paceline
