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

// Of up to `count` rows, by the output's statuses.
std::vector<int32_t> stated_completeness(const hdf5::Node& entry, int64_t first, int64_t count) {
  const auto read_statuses = [&](int64_t first_frame, int64_t frames) {
    std::vector<FrameStatus> statuses;
    for (const int32_t code : read_counts(entry / status_path, first_frame, frames)) {
      statuses.push_back(static_cast<FrameStatus>(code));
    }
    return statuses;
  };
  std::vector<int32_t> rows;
  if (!(entry / frames_used_path).found()) {
    for (const FrameStatus status : read_statuses(first, count)) {
      rows.push_back(completeness_of(is_in_row(status) ? 1 : 0, {&status, 1}));
    }
    return rows;
  }
  const std::vector<int32_t> used = read_counts(entry / frames_used_path, first, count),
                             starts = read_counts(entry / row_first_frame_path, first, count),
                             lengths = read_counts(entry / row_frame_count_path, first, count);
  const size_t known = std::min({used.size(), starts.size(), lengths.size()});
  if (known == 0) return rows;
  const std::vector<FrameStatus> statuses =
      read_statuses(starts[0], int64_t{starts[known - 1]} - starts[0] + lengths[known - 1]);
  std::span<const FrameStatus> left = statuses;
  for (size_t row = 0; row < known; ++row) {
    const auto frames = left.first(std::min<size_t>(lengths[row], left.size()));
    rows.push_back(completeness_of(used[row], frames));
    left = left.subspan(frames.size());
  }
  return rows;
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
  std::vector<int32_t> completeness = stated_completeness(entry, first, count);
  std::vector<bool> has_rows(parts_.count());
  for (int64_t at = 0; at < std::ssize(completeness); ++at) {
    has_rows[parts_.part_of(first + at)] = true;
  }
  for (int64_t part = 0; part < parts_.count(); ++part) {
    if (!has_rows[part]) continue;
    const FoundPart found = drop_rows_lost_by(output_, parts_, part, first, completeness);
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
