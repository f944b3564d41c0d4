// The numbers that one scan keeps beside its frames: motors, counters and header values.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hdf5/node.hpp"
#include "source/files/scan.hpp"

namespace ringsum {

struct Column {
  std::string name;
  std::string units;
  std::vector<double> values;
  bool is_scalar = false;  // its one value holds for every frame
  std::string list{};      // what it is: "counter" or "motor" in a header, or a chain link's motion
};
using Columns = std::vector<Column>;

// Keeps the last file open: opening one takes time in proportion to its scans.
class OpenFile {
 public:
  const hdf5::Node& root(const std::filesystem::path& file);

 private:
  hdf5::Node root_;
};

// From a dataset, or a group's `data` or `value`.
std::optional<Column> column_at(const hdf5::Node& node, const std::string& name);
// Leaves the values of the frames that the scan takes from its dataset.
void apply_slice(const Scan& scan, Column& column);
int64_t unsliced_frames(const Scan& scan);
// Returns how many values are left over.
int64_t place(const Column& column, std::span<double> frames);

// `wanted` picks by name. A file that cannot be read gives none: its frames tell of that.
Columns columns_of(const Scan& scan, OpenFile& open,
                   const std::function<bool(const std::string&)>& wanted = {});

// The counters of a Bliss scan's other subscans, interpolated at the times of all its frames.
Columns subscan_columns(const Scan& scan, OpenFile& open,
                        const std::function<bool(const std::string&)>& wanted = {});

// False for images that, to judge by a sample, have no such numbers in their headers.
bool may_have_columns(std::span<const Scan> scans,
                      const std::function<bool(const std::string&)>& wanted = {});

using ReadColumns = std::function<Columns(const Scan&, OpenFile&)>;
using TakeColumns = std::function<void(const Scan&, int64_t first_frame, Columns&)>;
// `take` is called in order. Images are read by several threads, which must not use the OpenFile.
void for_each_scan(std::span<const Scan> scans, const ReadColumns& read, const TakeColumns& take);

}  // namespace ringsum
