#pragma once

#include <string_view>

// Quotes and brackets as a shell, Python and JSON write them. A line may have been cut, so whatever is left open runs
// to the end of the text.

namespace paceline {

constexpr bool IsQuote(char c) { return c == '"' || c == '\''; }

// The index of the quote that closes the one at `start`.
size_t ClosingQuote(std::string_view text, size_t start);
// Where the word at `start` ends: at a space outside its quotes and brackets, or where the next item of a list begins.
size_t EndOfWord(std::string_view text, size_t start);
// Without the quotes around it, or the punctuation of the list or sentence that it stands in.
std::string_view Unquoted(std::string_view word);

}  // namespace paceline
