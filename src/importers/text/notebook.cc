#include "importers/text/notebook.h"

#include <algorithm>
#include <utility>

#include "base/pattern.h"
#include "base/text.h"
#include "importers/text/envelope.h"
#include "importers/trace/json_text.h"

namespace paceline {
namespace {

constexpr size_t kLongestKeyBytes = 64;
constexpr size_t kPieceBytes = 256 << 10;  // A longer string is passed on in pieces.

// A fence, a comment or a remark may precede the JSON. Returns npos if no notebook begins in the first few lines.
size_t StartOfNotebook(std::string_view head) {
  constexpr int kMostLinesBefore = 8;
  head = head.substr(0, 4096);
  std::string_view rest = head;
  for (int line = 0; line <= kMostLinesBefore; ++line, rest = After(rest, "\n")) {
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(kJsonSpace)));
    if (!rest.starts_with('{')) continue;
    const bool is_notebook =
        StartsWithAny(Trim(rest.substr(1), kJsonSpace), {"\"cells\"", "\"metadata\"", "\"nbformat"}) &&
        ContainsAny(rest, {"\"cell_type\"", "\"nbformat\"", "\"kernelspec\"", "\"cells\""});
    return is_notebook ? head.size() - rest.size() : std::string_view::npos;
  }
  return std::string_view::npos;
}

// Follows only the depth and the latest key, so a notebook may be of any size, or cut anywhere.
class NotebookSource : public ByteSource {
 public:
  explicit NotebookSource(PeekableSource& source) : source_(source), has_lines_(NotebookHasLines(source.head())) {
    const size_t start = StartOfNotebook(source.head());
    if (start == std::string_view::npos) return;
    if (has_lines_) lines_before_ = std::ranges::count(source.head().substr(0, start), '\n');
    source.DropFromHead(start);
  }

  std::string_view Next() override {
    for (output_.assign(std::exchange(lines_before_, 0), '\n'); output_.empty() && !has_ended_;) {
      const std::string_view chunk = source_.Next();
      for (const char c : chunk) in_string_ ? ReadInString(c) : ReadStructure(c);
      has_ended_ = chunk.empty();
      if (!has_ended_ || !in_string_ || field_ != Field::kText) continue;
      // A number that the cut has shortened would be taken for a measurement.
      string_.resize(std::max(string_.rfind("\\n") + 1, string_.rfind("\\r") + 1));
      AddText(false);
    }
    return output_;
  }

 private:
  enum class Field { kOther, kText, kHtml, kTraceback };

  void ReadStructure(char c) {
    if (c == '"') {
      in_string_ = true;
      string_.clear();
    } else if (c == ':') {
      ReadKey();
    } else if (c == '{' || c == '[') {
      ++depth_;
    } else if (c == '}' || c == ']') {
      if (--depth_ <= outputs_depth_) outputs_depth_ = 0;
      if (depth_ <= field_depth_) EndField();
    } else if (c == ',' && depth_ == field_depth_) {
      EndField();
    } else if (c == '\n' && has_lines_) {
      output_ += '\n';
    }
  }

  void ReadKey() {
    field_depth_ = depth_;
    if (outputs_depth_ == 0) {
      if (string_ == "outputs") outputs_depth_ = depth_;
    } else if (string_ == "text" || string_ == "text/plain") {
      field_ = Field::kText;
    } else if (string_ == "text/html") {
      field_ = Field::kHtml;
    } else if (string_ == "traceback") {
      field_ = Field::kTraceback;
    }
  }

  void EndField() {
    if (std::exchange(field_, Field::kOther) == Field::kText && !has_lines_ && !ends_line_) output_ += '\n';
  }

  void ReadInString(char c) {
    const bool is_escaped = std::exchange(after_backslash_, !after_backslash_ && c == '\\');
    if (c == '"' && !is_escaped) {
      in_string_ = false;
      if (field_ == Field::kText) AddText(true);
      if (field_ == Field::kHtml) AddTrainersBar();
      if (field_ == Field::kTraceback) AddToTraceback();
      return;
    }
    if (field_ == Field::kText && string_.size() >= (c == ' ' ? kPieceBytes : 4 * kPieceBytes)) AddText(false);
    if (field_ == Field::kText || string_.size() < (field_ == Field::kOther ? kLongestKeyBytes : kPieceBytes))
      string_ += c;
  }

  void AddText(bool is_whole) {
    std::string text;
    AppendUnescaped(std::exchange(string_, ""), text);
    if (is_whole && has_lines_ && text.ends_with('\n')) text.pop_back();
    Add(std::move(text));
  }

  // A carriage return parts two records without moving to the next line.
  void Add(std::string text) {
    if (!text.empty()) ends_line_ = text.back() == '\n';
    if (has_lines_) std::ranges::replace(text, '\n', '\r');
    output_ += text;
  }

  // In a notebook, the Hugging Face Trainer shows its progress only as HTML.
  void AddTrainersBar() {
    static const Pattern bar(R"((\[ *\d+/\d+ [\d:]+ < [\d:]+, [\d.]+ it/s, Epoch [\d./]+\]))");
    if (!Contains(string_, " it/s, Epoch ")) return;
    if (const std::string_view text = bar.Capture(string_); !text.empty()) Add(std::string(text) + "\n");
  }

  // IPython draws its own tracebacks. The exception is passed on as Python prints one that no frame caught.
  void AddToTraceback() {
    static const Pattern colour(R"(\x1b\[[\d;]*m)");
    static const Pattern exception(R"(^[A-Z][\w.]*: )");
    std::string text;
    AppendUnescaped(string_, text);
    text = colour.ReplaceAll(text, "");
    if (exception.Matches(text))
      Add("Traceback (most recent call last):\n  File \"<cell>\", line 1, in <module>\n" + text + "\n");
  }

  PeekableSource& source_;
  const bool has_lines_;
  size_t lines_before_ = 0;
  std::string output_;
  std::string string_;  // With its escapes.
  int64_t depth_ = 0;
  int64_t outputs_depth_ = 0;  // Of the cell whose outputs these are; 0 outside them.
  int64_t field_depth_ = 0;
  Field field_ = Field::kOther;
  bool in_string_ = false;
  bool after_backslash_ = false;
  bool ends_line_ = true;
  bool has_ended_ = false;
};

}  // namespace

bool LooksLikeNotebook(std::string_view head) { return StartOfNotebook(head) != std::string_view::npos; }

bool NotebookHasLines(std::string_view head) {
  return Contains(head.substr(std::min(head.size(), StartOfNotebook(head)), 16), "\n");
}

std::unique_ptr<ByteSource> OpenNotebookOutputs(PeekableSource& notebook) {
  return std::make_unique<NotebookSource>(notebook);
}

}  // namespace paceline
