// The tree of a NeXus output. docs/output.md describes it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "output/description.hpp"
#include "output/hdf5_node.hpp"
#include "output/row_store.hpp"

namespace ringsum::nexus {

constexpr const char* format_version_path = "/entry/reduction/format_version";
constexpr const char* fingerprint_path = "/entry/reduction/resume/fingerprint";

// A dataset that takes part of each result row.
struct ResultArray {
  RowLayout layout;
  bool holds_errors = false;
  int64_t first_bin = 0;
};

std::vector<ResultArray> result_arrays(const Description& description);
RowLayout cause_layout(const Description& description);

// The whole file, in memory, with no frame done. The chunked datasets have no index yet, and all
// datasets have the most rows. Needs hdf5::Lock, and throws hdf5::Error.
hdf5::Handle skeleton(const Description& description, const RowFacts& first);

}  // namespace ringsum::nexus
