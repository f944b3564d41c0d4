// The tree of a NeXus output. docs/output.md describes it.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "output/description.hpp"
#include "output/hdf5_node.hpp"
#include "output/row_store.hpp"

namespace ringsum::nexus {

constexpr const char* format_version_path = "/entry/reduction/format_version";
constexpr const char* fingerprint_path = "/entry/reduction/resume/fingerprint";
constexpr const char* file_bytes_path = "/entry/reduction/resume/file_bytes";
constexpr const char* file_times_path = "/entry/reduction/resume/file_times";
constexpr const char* stored_path = "/entry/reduction/resume/stored";
constexpr const char* files_path = "/entry/frames/files";
constexpr const char* source_file_path = "/entry/frames/source_file";
constexpr const char* source_index_path = "/entry/frames/source_index";
constexpr const char* monitor_path = "/entry/frames/monitor";
constexpr const char* status_path = "/entry/frames/status";
constexpr const char* invalid_pixels_path = "/entry/frames/invalid_pixels";
constexpr const char* overloads_path = "/entry/frames/overloads";
constexpr const char* frame_motors_path = "/entry/frames/motors/";
constexpr const char* row_status_path = "/entry/rows/status";  // only where frames are summed

// A dataset that takes part of each result row.
struct ResultArray {
  RowLayout layout;
  bool holds_errors = false;
  int64_t first_bin = 0;
};

std::vector<ResultArray> result_arrays(const Description& description);
RowLayout cause_layout(const Description& description);

// A name from an input, made into one link that is not yet taken.
std::string unique_link_name(std::string name, std::set<std::string>& taken);

// A contiguous dataset of what the inputs say. A resumed run writes it again, as files that were
// missing may have come.
struct InputColumn {
  std::string path;
  Hdf5Value values;
  std::string units;
};

// These need hdf5::Lock, and throw hdf5::Error.
std::vector<InputColumn> input_columns(const Description& description);
// The bytes of the whole file, with no frame done. The chunked datasets have no index yet.
std::vector<std::byte> skeleton(const Description& description);

}  // namespace ringsum::nexus
