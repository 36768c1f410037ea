#include "importers/trace/sqlite_file.h"

#include <fmt/core.h>
#include <sqlite3.h>

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace paceline {
namespace {

constexpr size_t kLargestStreamBytes = 256 << 20;
constexpr int kLongestValueBytes = 1 << 20;
// Reading a whole export takes under one of SQLite's instructions for each byte.
constexpr int64_t kInstructionsPerByte = 4;
constexpr int64_t kInstructionsAlwaysAllowed = 10'000'000;
constexpr int kInstructionsPerCheck = 1000;

}  // namespace

bool LooksLikeSqlite(std::string_view head) { return head.starts_with(std::string_view("SQLite format 3", 16)); }

bool SqliteFile::Row::Has(int column) const { return sqlite3_column_type(statement_, column) != SQLITE_NULL; }

int64_t SqliteFile::Row::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view SqliteFile::Row::Text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return text == nullptr ? "" : text;
}

SqliteFile::SqliteFile(const std::string& path)
    : database_(nullptr, sqlite3_close), strings_(nullptr, sqlite3_finalize) {
  // An immutable database takes no locks, and gets no journal beside it.
  std::string uri = "file:";
  for (const char c : path) uri += fmt::format("%{:02x}", static_cast<unsigned char>(c));
  Open(uri + "?immutable=1");
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  Restrict(error ? 0 : size);
}

SqliteFile::SqliteFile(ByteSource& source) : database_(nullptr, sqlite3_close), strings_(nullptr, sqlite3_finalize) {
  for (std::string_view chunk = source.Next(); !chunk.empty(); chunk = source.Next()) {
    if (bytes_.size() + chunk.size() > kLargestStreamBytes) {
      throw Error(fmt::format("it is a database of over {}, which is the limit for a packed or piped one; unpack it",
                              FormatBytes(kLargestStreamBytes)));
    }
    bytes_ += chunk;
  }
  Open(":memory:");
  // These two bytes may ask for a write-ahead log, which memory cannot have.
  if (bytes_.size() > 19) bytes_[18] = bytes_[19] = 1;
  const auto size = static_cast<int64_t>(bytes_.size());
  sqlite3_deserialize(database_.get(), "main", reinterpret_cast<unsigned char*>(bytes_.data()), size, size,
                      SQLITE_DESERIALIZE_READONLY);
  Restrict(bytes_.size());
}

SqliteFile::~SqliteFile() = default;

void SqliteFile::Open(const std::string& uri) {
  sqlite3* handle = nullptr;
  const int status =
      sqlite3_open_v2(uri.c_str(), &handle, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  database_.reset(handle);
  if (status != SQLITE_OK) throw Error(fmt::format("the database cannot be opened: {}", sqlite3_errstr(status)));
}

void SqliteFile::Restrict(uint64_t file_bytes) {
  sqlite3* const handle = database_.get();
  sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  // Without this, a file that is shorter than its header says is refused whole.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, nullptr);
  sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, kLongestValueBytes);
  work_left_ = kInstructionsAlwaysAllowed + kInstructionsPerByte * static_cast<int64_t>(file_bytes);
  const auto spend = [](void* left) -> int { return (*static_cast<int64_t*>(left) -= kInstructionsPerCheck) < 0; };
  sqlite3_progress_handler(handle, kInstructionsPerCheck, spend, &work_left_);
  if (const Statement check = Prepare("PRAGMA cell_size_check = ON")) Step(check.get());
}

SqliteFile::Statement SqliteFile::Prepare(const std::string& query) {
  sqlite3_stmt* statement = nullptr;
  const int status = sqlite3_prepare_v2(database_.get(), query.c_str(), -1, &statement, nullptr);
  is_damaged_ |= status != SQLITE_OK && status != SQLITE_ERROR;  // That one is for a name that it lacks.
  return {statement, sqlite3_finalize};
}

bool SqliteFile::Step(sqlite3_stmt* statement) {
  const int status = sqlite3_step(statement);
  if (status == SQLITE_INTERRUPT) throw Error("the database takes more work to read than its size allows");
  is_damaged_ |= status != SQLITE_ROW && status != SQLITE_DONE;
  return status == SQLITE_ROW;
}

// Only a plain table counts: a virtual one or a generated column would run code for each row.
bool SqliteFile::HasTable(const std::string& table) {
  const Statement query = Prepare(fmt::format("PRAGMA table_xinfo({})", table));
  if (!query || sqlite3_table_column_metadata(database_.get(), "main", table.c_str(), nullptr, nullptr, nullptr,
                                              nullptr, nullptr, nullptr) != SQLITE_OK)
    return false;
  constexpr int kHiddenColumn = 6;
  while (Step(query.get())) {
    if (Row(query.get()).Integer(kHiddenColumn) != 0) return false;
  }
  return true;
}

void SqliteFile::ForEachRow(const std::string& table, std::initializer_list<std::string_view> columns,
                            const std::function<void(const Row&)>& visit) {
  if (!HasTable(table)) return;
  std::vector<std::string> list;
  for (const std::string_view column : columns)
    list.push_back(Prepare(fmt::format("SELECT [{}] FROM {}", column, table)) ? fmt::format("[{}]", column) : "NULL");
  const Statement query = Prepare(fmt::format("SELECT {} FROM {} NOT INDEXED", Join(list, ", "), table));
  while (query && Step(query.get())) visit(Row(query.get()));
}

std::string_view SqliteFile::StringOf(int64_t id) {
  if (!strings_ && HasTable("StringIds")) strings_ = Prepare("SELECT value FROM StringIds WHERE id = ?");
  if (!strings_) return "";
  sqlite3_reset(strings_.get());
  sqlite3_bind_int64(strings_.get(), 1, id);
  return Step(strings_.get()) ? Row(strings_.get()).Text(0) : "";
}

}  // namespace paceline
