#pragma once

#include <string>
#include <vector>

namespace paceline {

struct CommandWords {
  struct Option {
    std::string name;  // With its dashes.
    std::string help;
    bool takes_value = false;
    std::vector<std::string> values;  // Empty for any.
  };

  std::string name;
  std::string help;
  std::vector<Option> options;
  std::vector<std::string> arguments;  // Empty for files.
};

// `shell` is bash, zsh or fish.
std::string CompletionScript(const std::string& shell, const std::vector<CommandWords>& commands);

}  // namespace paceline
