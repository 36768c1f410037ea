#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "base/vocabulary.h"
#include "report/redaction/name_hider.h"
#include "report/redaction/values.h"

namespace paceline {

// Makes a report fit to be posted. In text from an input it masks every value that is not known to be harmless.
// Paceline's own sentences have flags and values too, so in them it changes only what they quote, and private names.
//
// A thing may show what it is in one text and occur in another. So give it all names first, then all of the input's
// texts, and only then ask it to hide any.
class Redactor {
 public:
  using KnownSettings = std::function<bool(std::string_view name, std::string_view value)>;

  // `words` give nothing away. The common words are added to them.
  Redactor(Vocabulary words, KnownSettings is_known);

  NameHider& names() { return names_; }

  // A text from an input that the report shows, alone or inside a sentence.
  void AddQuote(std::string_view text);
  // Likewise for a row of a table, whose cells are values.
  void AddRow(std::string_view text);
  // Takes only the values, from a text that is not shown.
  void LearnValues(std::string_view text);
  // `may_be_quoted` if a sentence of ours may give the value without the line that sets it.
  void LearnValue(const Value& value, bool may_be_quoted = false);

  // A value that is shown apart from any line, or its stand-in. The result is still to be given to Hide.
  std::string Mask(const Value& value);
  // The name of an unknown option is whatever word stood in that place of a command.
  std::string MaskName(std::string_view name);

  // For every text on its way out.
  std::string Hide(std::string_view text);

 private:
  bool MayStay(const Value& value);
  Values ValuesIn(std::string_view text) const;
  void LearnWords(std::string_view text, std::string_view value, bool is_credential);
  std::string HideQuote(std::string_view text);
  // The stand-ins of what was masked elsewhere. In a quote, also of anything that looks like a key.
  std::string HideWords(std::string_view text, bool is_quote);
  std::string StandInForToken(std::string_view token);

  const Vocabulary words_;
  const KnownSettings is_known_;
  NameHider names_;
  std::set<std::string, std::less<>> quotes_;
  std::set<std::string, std::less<>> rows_;
  std::set<std::string, std::less<>> masked_values_;
  std::map<std::string, std::string_view, std::less<>> masked_words_;  // In lower case, each with its value.
};

}  // namespace paceline
