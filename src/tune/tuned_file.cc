#include "tune/tuned_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/decoding.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "control/secrets.h"
#include "host/host_facts.h"
#include "report/json.h"

namespace paceline {
namespace {

using Json = nlohmann::ordered_json;
using Texts = std::map<std::string, std::string>;

constexpr int kVersion = 1;
constexpr size_t kLongestFileBytes = 64 << 10;
constexpr size_t kLongestScriptBytes = 1 << 20;

std::string ReadText(const std::string& path) {
  const std::unique_ptr<ByteSource> source = Decode(OpenFile(path));
  std::string text;
  for (std::string_view chunk; !(chunk = source->Next()).empty();) {
    if ((text += chunk).size() > kLongestFileBytes) throw Error("it is over 64 kB, so it is no file of settings");
  }
  return text;
}

Texts TextsOf(const Json& parent, const std::string& key) {
  Texts texts;
  if (!parent.contains(key)) return texts;
  if (!parent[key].is_object()) throw Error(fmt::format("\"{}\" must be an object", key));
  for (const auto& [name, value] : parent[key].items())
    texts[name] = value.is_string()       ? value.get<std::string>()
                  : value.is_structured() ? value.type_name()
                                          : value.dump();
  return texts;
}

TunedFile Parse(const std::string& text) {
  const Json json = Json::parse(text, nullptr, true, true);
  if (!json.contains("settings") || !json.contains("version")) throw Error(R"(it lacks "version" or "settings")");
  if (json["version"] != kVersion) throw Error(fmt::format("this release reads only version {}", kVersion));
  TunedFile file{TextsOf(json, "settings"), 0, TextsOf(json, "launch"), TextsOf(json, "job")};
  CheckSettings(file.settings);
  return file;
}

std::string Digest(std::string_view text) { return Prove("tuned", text).substr(0, 12); }

// These differ between hosts, or from one day to the next.
bool IsOfPlace(std::string_view word) {
  return word.starts_with("--") && ContainsAny(word, {"rank", "master", "rdzv", "main_process", "main-process"}) &&
         !Contains(word, "lora");
}

}  // namespace

std::string FormatTunedFile(const TunedFile& file) {
  const Json settings = Json::parse(RenderJson(file.settings));
  const Json speedup = file.speedup > 0 ? Json(std::round(100 * file.speedup) / 100) : Json();
  return Json{{"version", kVersion},
              {"settings", settings},
              {"speedup", speedup},
              {"launch", file.launch},
              {"job", file.job}}
             .dump(2) +
         "\n";
}

TunedFile ReadTunedFile(const std::string& path) {
  try {
    return Parse(ReadText(path));
  } catch (const Error& error) {
    throw Error(fmt::format("cannot use {}: {}", path, error.what()));
  } catch (const Json::exception& error) {
    throw Error(fmt::format("cannot use {}: it is not JSON: {}", path, ToUtf8(After(error.what(), "] "), 200)));
  }
}

Texts DescribeLaunch(const std::vector<std::string>& command) {
  std::string words;
  std::string scripts;
  for (size_t i = 0; i < command.size(); ++i) {
    const std::filesystem::path word = command[i].starts_with("--") ? After(command[i], "=") : command[i];
    if (IsOfPlace(command[i])) {
      i += Contains(command[i], "=") ? 0 : 1;
      continue;
    }
    words += command[i] + '\0';
    std::error_code ignored;
    if (IsOneOf(word.extension().native(), {".py", ".sh", ".yaml", ".yml", ".json", ".toml"}) &&
        is_regular_file(word, ignored))
      scripts += ReadSmallFile(word, kLongestScriptBytes);
  }
  return {{"command", Digest(words)}, {"scripts", Digest(scripts)}, {"cpus", FormatNumber(UsableCpus())}};
}

std::vector<std::string> FindChanges(const TunedFile& file, const std::vector<std::string>& command) {
  const Texts now = DescribeLaunch(command);
  const auto differs = [&](const char* key) { return file.launch.contains(key) && file.launch.at(key) != now.at(key); };
  std::vector<std::string> changes;
  if (differs("command")) changes.emplace_back("the command is not the one that was tuned");
  if (differs("scripts") && !differs("command")) changes.emplace_back("a file that the command names has changed");
  if (differs("cpus"))
    changes.push_back(
        fmt::format("it was tuned on {} CPUs, and this machine gives {}", file.launch.at("cpus"), now.at("cpus")));
  return changes;
}

}  // namespace paceline
