// Writes rows to an output's parts. Linux lets one thread at a time copy into a file's pages, so
// several files take rows faster. Each is valid at every instant, as the output is.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <vector>

#include "output/nexus_arrays.hpp"

namespace ringsum {

// Failures throw RunError, or InputError if another program is writing to a part.
class PartWriter {
  class Part;

 public:
  // What one stripe's rows have in a part, but cannot be seen yet.
  struct Staged {
    Part* part = nullptr;
    int64_t first = 0;
    std::vector<RowStore::Staged> arrays{};
    std::vector<int32_t> completeness{};
  };

  // `description` has parts, and outlives it.
  PartWriter(const std::filesystem::path& output, const Description& description);
  ~PartWriter();

  // Lays a part out afresh, under a hidden name. The caller holds the output's lock.
  void draft(int64_t part);
  // Gives those their names, in place of whatever had them.
  void publish();

  // The rest is thread-safe, but for close(). Rows open their parts if need be.
  void open(int64_t part) { opened(part); }
  // As RowStore's.
  std::vector<Staged> stage(const Rows& rows);
  static void commit(const std::vector<Staged>& staged);

  // As File's, for those that are open.
  void expect_in_place() const;
  void start_write_back() const;
  void sync() const;
  // Returns once the storage has them.
  void close();

 private:
  Part& opened(int64_t part);
  std::vector<Part*> open_parts() const;

  std::filesystem::path output_;
  const Description& description_;
  std::vector<nexus::ResultArray> arrays_;  // those that parts hold

  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Part>> parts_;  // null until it is opened
};

// What the output itself still needs of rows that are in its parts: each reduction that is there
// has shrunk to one bin, its mean, which a map shows.
class RowsForMain {
 public:
  // `description` outlives it.
  explicit RowsForMain(const Description& description);

  const std::vector<Reduction>& reductions() const { return shrunk_; }
  // The result refers to `rows` and to `values`.
  Rows shrink(const Rows& rows, std::vector<float>& values) const;

 private:
  const Description& description_;
  std::vector<Reduction> shrunk_;
};

}  // namespace ringsum
