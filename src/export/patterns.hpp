// A result's rows as they are exported: less a background, and on another radial unit.
#pragma once

#include "export/result_rows.hpp"
#include "ringsum/export.hpp"

namespace ringsum {

// The same bins under other labels.
struct RelabelledAxis {
  std::vector<double> centres;  // ascending
  std::vector<size_t> bins;     // for each, its place in the result; those beyond 180 degrees go
  std::vector<double> edges;    // likewise; empty unless all are known, and have a value
};

// Whether that needs nothing but the wavelength.
bool can_relabel(const std::string& from, const std::string& to);

// All methods throw InputError.
class Patterns {
 public:
  // `background` may be null, and outlives this.
  Patterns(ResultRows result, const ResultRows* background, const ExportOptions& options,
           std::string unit);

  const ResultRows& result() const { return result_; }
  const std::string& unit() const { return unit_; }
  // Those that the options take, with values or not.
  const std::vector<int64_t>& rows() const { return rows_; }
  // Why the row has no values; empty if it has.
  std::string fault_of(int64_t row) const;

  bool has_one_axis() const;
  const RelabelledAxis& axis_of(int64_t row);
  // On that axis. Empty bins are NaN, unless `keeps_empty` and there is no background.
  RowValues values_of(int64_t row, bool keeps_empty);

  bool has_background() const { return background_ != nullptr; }
  RowValues background_values();
  double background_scale(int64_t row) const;

 private:
  RowValues on_axis(const RowValues& values, const RelabelledAxis& axis) const;

  ResultRows result_;
  const ResultRows* background_;
  RowValues background_values_;
  std::variant<double, std::string> scale_;
  std::string unit_;
  std::vector<int64_t> rows_;
  RelabelledAxis axis_;
  std::optional<double> axis_wavelength_;  // that axis_ is for
};

}  // namespace ringsum
