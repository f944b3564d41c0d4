// A Sink that fills a Result.
#pragma once

#include <shared_mutex>

#include "library/table_rows.hpp"
#include "output/sink.hpp"
#include "ringsum/integrator.hpp"

namespace ringsum {

// Whether a row of the table holds any of these bytes.
bool overlaps(const Table& table, std::span<const std::byte> bytes);

// Gives a result its axes, its map, and the origins of these rows.
void describe_result(const ResultLayout& layout, const RowFacts& first, Result& result);

class MemorySink final : public Sink {
 public:
  // Describes `result`, which outlives the sink, and gives it the call's tables or new ones. Throws
  // InputError.
  MemorySink(ResultLayout layout, const RowFacts& first, const Call& call, Result& result);

  std::vector<bool> rows_done() const override { return std::vector<bool>(first_rows_); }
  void grow(const RowFacts& facts) override;
  void write(const Rows& rows) override;
  // Fills with NaN the rows that were never written.
  void close() override;
  int64_t overloads() const override;

 private:
  // A table of the result, and the part of each row that it takes.
  struct Part {
    Table* table;
    bool holds_errors;
    int64_t first_bin;
  };

  void resize(const RowFacts& facts);
  void leave_out_values(const Rows& rows);
  int64_t place(int64_t row) const;
  RowRun run_from(int64_t row, int64_t end) const;

  ResultLayout layout_;
  Result& result_;
  int64_t first_rows_;
  std::vector<Part> parts_;
  int64_t allocated_rows_;
  // For each frame, only where flagged ones are left out of sums.
  std::vector<double> times_;
  std::vector<std::vector<double>> motors_;
  std::shared_mutex moving_;  // growing may move the result's memory
};

}  // namespace ringsum
