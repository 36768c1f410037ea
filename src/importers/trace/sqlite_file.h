#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "base/byte_source.h"

struct sqlite3;
struct sqlite3_stmt;

namespace paceline {

bool LooksLikeSqlite(std::string_view head);

// A database that is not trusted: it is only read, its views are off, and its queries' work is bounded by its size.
class SqliteFile {
 public:
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    bool Has(int column) const;
    // 0 or empty for null.
    int64_t Integer(int column) const;
    std::string_view Text(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // These throw Error. A stream is held in memory, up to a limit.
  explicit SqliteFile(const std::string& path);
  explicit SqliteFile(ByteSource& source);
  SqliteFile(const SqliteFile&) = delete;
  ~SqliteFile();

  bool HasTable(const std::string& table);
  // A table that is absent has no rows, and a column that is absent is null. Stops quietly at damage.
  void ForEachRow(const std::string& table, std::initializer_list<std::string_view> columns,
                  const std::function<void(const Row&)>& visit);
  // From Nsight's table of strings. Valid until the next call.
  std::string_view StringOf(int64_t id);

  bool is_damaged() const { return is_damaged_; }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  void Open(const std::string& uri);
  void Restrict(uint64_t file_bytes);
  Statement Prepare(const std::string& query);
  bool Step(sqlite3_stmt* statement);

  std::string bytes_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  Statement strings_;
  int64_t work_left_ = 0;
  bool is_damaged_ = false;
};

}  // namespace paceline
