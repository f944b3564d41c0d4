// The datasets of a NeXus output that hold its rows. Those that call libhdf5 need hdf5::Lock.
#pragma once

#include "output/description.hpp"
#include "output/hdf5_node.hpp"
#include "output/row_store.hpp"
#include "output/sink.hpp"

namespace ringsum::nexus {

// A dataset that takes part of each result row.
struct ResultArray {
  RowLayout layout;
  bool holds_errors = false;
  int64_t first_bin = 0;
  size_t reduction = 0;  // its place
};

// Of its entry or subentry.
std::string entry_path(const Reduction& reduction);
// `reduction` is one of the description's own.
ResultArray result_array(const Description& description, const Reduction& reduction, bool errors);
std::vector<ResultArray> result_arrays(const Description& description);
RowLayout cause_layout(const Description& description);
// As Sink::wanted_chunks.
std::vector<bool> compressed_reductions(const Description& description);
// The array's share of the rows, each of which has `row_bins` bins.
RowStore::Staged stage_rows(RowStore& store, const ResultArray& array, const Rows& rows,
                            int64_t row_bins);
RowStore::Staged stage_causes(RowStore& store, const Rows& rows, int64_t first_frame);

// With the layout's blank as its fill value.
hdf5::Handle creation_list(const RowLayout& layout);
// An empty dataset for a RowStore to fill.
Hdf5Node add_chunked(const Hdf5Node& parent, const RowLayout& layout);

const char* interpretation_of(const Reduction& reduction);
void label_results(const Hdf5Node& array, const Reduction& reduction, bool errors);
void label_statuses(const Hdf5Node& statuses);

}  // namespace ringsum::nexus
