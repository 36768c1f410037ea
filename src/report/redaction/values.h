#pragma once

#include <string_view>
#include <vector>

// Finds the values in a text by their places. Whether one may stay is the Redactor's decision.

namespace paceline {

enum class Place {
  kSetting,  // Of a variable, a script's flag, an override or a URL.
  kField,    // Of a launcher's flag, of a field in a log's line, or in quotes.
  kProse,    // After a word such as `password` in a sentence, where it may as well be the sentence's next word.
};

struct Value {
  std::string_view name;  // Empty if it has none.
  std::string_view text;  // A part of the searched text, without its quotes.
  Place place;
};

using Values = std::vector<Value>;

// In no order, and they may overlap: a line can be read as a command and as a message at once.
Values FindValues(std::string_view text);

// The readings that FindValues joins.
void FindInCommand(std::string_view text, Values& out);
void FindFields(std::string_view text, Values& out);

// Whether the text holds a command that starts a script.
bool HasLaunchCommand(std::string_view text);

}  // namespace paceline
