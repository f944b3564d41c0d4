// A Sink that fills a Result.
#pragma once

#include "output/sink.hpp"
#include "plan/plan.hpp"
#include "ringsum/integrator.hpp"

namespace ringsum {

// Whether a row of the table holds any of these bytes.
bool overlaps(const Table& table, std::span<const std::byte> bytes);

class MemorySink final : public Sink {
 public:
  // Gives `result` the call's tables, or new ones. All arguments outlive the sink. Throws
  // InputError.
  MemorySink(const Options& options, const Call& call, const Plan& plan, Grouping grouping,
             Result& result);

  std::vector<bool> rows_done() const override { return std::vector<bool>(grouping_.rows()); }
  void write(const Rows& rows) override;
  // Fills with NaN the rows that were never written.
  void close() override;
  int64_t overloads() const override;

 private:
  int64_t place(int64_t row) const;

  Grouping grouping_;
  int64_t snake_line_;  // rows in a line of the map, or 0 if no line runs backwards
  Result& result_;
};

}  // namespace ringsum
