// The map of a NeXus output: virtual views of the rows, and an image of their means.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "output/column_store.hpp"
#include "output/hdf5_node.hpp"
#include "output/nexus_survey.hpp"
#include "output/sink.hpp"

namespace ringsum::nexus {

// Adds `map` to the entry or subentry of a reduction, once its `data` is complete. The first
// reduction comes first. `axes` names its axes. Throws InputError if the rows are too scattered.
void add_map(const Hdf5Node& entry, const Description& description, const Reduction& reduction,
             std::span<const std::string> axes);

// NaN if there are none.
float mean_of_finite(std::span<const float> bins);

// Writes what the map holds of each row's outcome. Thread-safe.
class MapWriter {
 public:
  // `layout` outlives it.
  MapWriter(GrowingHdf5& file, const Survey& survey, const ResultLayout& layout);

  // `reductions` say where each lies in these rows.
  void write_means(const Rows& rows, std::span<const Reduction> reductions) const;
  void write_statuses(int64_t first_row, std::span<const FrameStatus> of_rows) const;

 private:
  template <class T>
  void write_at_points(const ColumnStore& store, int64_t first_row,
                       std::span<const T> values) const;

  const ResultLayout& layout_;
  ColumnStore statuses_;
  std::vector<ColumnStore> means_;  // for each reduction
};

}  // namespace ringsum::nexus
