#include "output/part_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "hdf5/samples.hpp"
#include "output/nexus_columns.hpp"
#include "output/nexus_parts.hpp"
#include "output/part_checks.hpp"
#include "ringsum/error.hpp"

namespace ringsum::nexus {
namespace {

constexpr const char* read_failure = "cannot read it";

// Empty unless the array is a virtual dataset over parts.
std::string name_in_parts(const hdf5::Node& array) {
  const hdf5::Lock lock;
  if (!array.is_dataset()) return {};
  const hdf5::Handle creation(H5Dget_create_plist(array.id()), read_failure);
  if (H5Pget_layout(creation) != H5D_VIRTUAL) return {};
  std::array<char, 256> path{};
  hdf5::check(H5Pget_virtual_dsetname(creation, 0, path.data(), path.size() - 1), read_failure);
  const bool is_part = std::string_view(&path[1]).starts_with(part_group_prefix);
  return is_part ? hdf5::name_in(path.data()) : "";
}

}  // namespace

hdf5::Handle open_uncached(const hdf5::Node& group, const std::string& path) {
  const hdf5::Lock lock;
  hdf5::lend_filters();
  const hdf5::Handle access(H5Pcreate(H5P_DATASET_ACCESS), read_failure);
  hdf5::check(H5Pset_chunk_cache(access, 0, 0, 0), read_failure);
  return {H5Dopen2(group.id(), path.c_str(), access), read_failure};
}

void read_slab(hid_t dataset, const Slab& slab, hid_t type, void* out) {
  const hdf5::Lock lock;
  const std::vector<hsize_t>& count = slab.shape;
  if (hdf5::dimensions(dataset).size() != count.size()) throw hdf5::Error("it has the wrong shape");
  const hdf5::Handle stored(H5Dget_space(dataset), read_failure);
  if (!count.empty()) {
    std::vector<hsize_t> start(count.size(), 0), stride(count.size(), 1);
    start.back() = slab.first_bin;
    start[0] += slab.first_row;
    stride[0] = slab.step;
    hdf5::check(H5Sselect_hyperslab(stored, H5S_SELECT_SET, start.data(), stride.data(),
                                    count.data(), nullptr),
                read_failure);
  }
  const hdf5::Handle wanted(H5Screate_simple(int(count.size()), count.data(), nullptr),
                            read_failure);
  hdf5::check(H5Dread(dataset, type, wanted, stored, H5P_DEFAULT, out), read_failure);
}

bool PartReader::is_needed(const hdf5::Node& entry, const hdf5::Node& array) {
  return (entry / parts_path).found() && !name_in_parts(array).empty();
}

PartReader::PartReader(const hdf5::Node& entry, const hdf5::Node& array, int64_t first,
                       int64_t count)
    : output_(entry.file()),
      parts_(read_parts_list((entry / parts_path).id())),
      name_(name_in_parts(array)),
      is_made_(parts_.count(), true) {
  const hdf5::Node sums = entry / frames_used_path;
  std::vector<int32_t> frames_used =
      read_counts(sums.found() ? sums : entry / status_path, first, count);
  std::vector<bool> has_rows(parts_.count());
  for (int64_t at = 0; at < std::ssize(frames_used); ++at) {
    if (!sums.found()) frames_used[at] = is_in_row(static_cast<FrameStatus>(frames_used[at]));
    has_rows[parts_.part_of(first + at)] = true;
  }
  for (int64_t part = 0; part < parts_.count(); ++part) {
    if (!has_rows[part]) continue;
    const FoundPart found = drop_rows_lost_by(output_, parts_, part, first, frames_used);
    if (found.fault.empty()) continue;
    if (std::error_code ignored; found.rows_lost > 0 || exists(found.file, ignored)) {
      throw InputError(fmt::format(
          "cannot read {}: its part {} {}; put the right file there, or run it again with --resume",
          output_.string(), found.file.string(), found.fault));
    }
    is_made_[part] = false;
  }
}

void PartReader::open(int64_t part) {
  if (part == open_part_) return;
  open_part_ = -1;
  dataset_ = {};
  const hdf5::Node root = hdf5::Node::root(part_file(output_, parts_, part));
  if (!root.found()) throw hdf5::Error(root.fault().cause);
  dataset_ = open_uncached(root, part_group(parts_, part) + '/' + name_);
  open_part_ = part;
}

void PartReader::read(const Slab& slab, float* out) {
  const hdf5::Lock lock;
  const hsize_t bins =
      std::accumulate(slab.shape.begin() + 1, slab.shape.end(), hsize_t{1}, std::multiplies<>());
  Slab stripe = slab;
  for (hsize_t left = slab.shape[0]; left > 0;) {
    const auto row = static_cast<int64_t>(stripe.first_row);
    const int64_t part = parts_.part_of(row);
    const hsize_t rows = std::min(left, hsize_t(parts_.stripe_end(row) - row - 1) / slab.step + 1);
    stripe.shape[0] = rows;
    try {
      if (is_made_[part]) {
        open(part);
        read_slab(dataset_, stripe, H5T_NATIVE_FLOAT, out);
      } else {
        std::fill_n(out, rows * bins, NAN);
      }
    } catch (const hdf5::Error& error) {
      throw hdf5::Error(fmt::format("its part {}: {}", parts_.files[part], error.what()));
    }
    stripe.first_row += rows * slab.step;
    out += rows * bins;
    left -= rows;
  }
}

}  // namespace ringsum::nexus
