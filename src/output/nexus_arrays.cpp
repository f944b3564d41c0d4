#include "output/nexus_arrays.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "output/nexus_columns.hpp"

namespace ringsum::nexus {
namespace {

using hdf5::check;
using hdf5::Handle;

constexpr H5Z_filter_t bitshuffle_filter = 32008;

Handle chunked_list(const RowLayout& layout, std::span<const unsigned> filter_values) {
  Handle creation = creation_list(layout);
  std::vector<hsize_t> chunk(layout.shape.begin(), layout.shape.end());
  chunk[0] = layout.chunking().rows_per_chunk;
  check(H5Pset_chunk(creation, static_cast<int>(chunk.size()), chunk.data()), layout.path);
  if (layout.compressed) {
    check(H5Pset_filter(creation, bitshuffle_filter, H5Z_FLAG_OPTIONAL, filter_values.size(),
                        filter_values.data()),
          layout.path);
  }
  return creation;
}

// Version, element size, default block size, LZ4. The filter's plugin, if libhdf5 finds one, puts
// the first three in front by itself.
std::span<const unsigned> bitshuffle_values(const Hdf5Node& parent, const RowLayout& layout) {
  static constexpr std::array<unsigned, 5> all = {0, 4, sizeof(float), 0, 2};
  const auto ours = std::span(all).subspan(3);
  const Handle trial(H5Dcreate_anon(parent.id(), H5T_NATIVE_FLOAT, make_space(layout.shape),
                                    chunked_list(layout, ours), H5P_DEFAULT),
                     layout.path);
  const Handle stored(H5Dget_create_plist(trial), layout.path);
  std::array<unsigned, 8> values = {};
  size_t count = values.size();
  check(H5Pget_filter_by_id2(stored, bitshuffle_filter, nullptr, &count, values.data(), 0, nullptr,
                             nullptr),
        layout.path);
  return count > ours.size() ? ours : all;
}

// Cuts it to fit, between UTF-8 characters.
void copy_cause(const std::string& cause, std::byte* slot) {
  size_t bytes = std::min<size_t>(cause.size(), cause_bytes - 1);
  while (bytes > 0 && (cause[bytes] & 0xC0) == 0x80) --bytes;
  std::memcpy(slot, cause.data(), bytes);
}

}  // namespace

std::string entry_path(const Reduction& reduction) {
  return reduction.name.empty() ? "/entry" : "/entry/" + link_name(reduction.name);
}

ResultArray result_array(const Description& description, const Reduction& reduction, bool errors) {
  ResultArray array = {
      {}, errors, reduction.first_bin, size_t(&reduction - description.reductions.data())};
  array.layout.path = entry_path(reduction) + (errors ? "/data/I_errors" : "/data/I");
  array.layout.shape = {description.capacity.rows};
  for (const Axis& axis : reduction.axes) array.layout.shape.push_back(axis.size());
  array.layout.compressed = description.compress_cakes && reduction.axes.size() > 1;
  return array;
}

std::vector<ResultArray> result_arrays(const Description& description) {
  std::vector<ResultArray> arrays;
  for (const Reduction& reduction : description.reductions) {
    arrays.push_back(result_array(description, reduction, false));
    if (reduction.has_errors()) arrays.push_back(result_array(description, reduction, true));
  }
  return arrays;
}

std::vector<bool> compressed_reductions(const Description& description) {
  // A map shows the mean of each row, which takes its floats.
  if (!description.compress_cakes || description.map) return {};
  std::vector<bool> are_compressed(description.reductions.size());
  for (const ResultArray& array : result_arrays(description)) {
    are_compressed[array.reduction] = array.layout.compressed;
  }
  return are_compressed;
}

RowStore::Staged stage_rows(RowStore& store, const ResultArray& array, const Rows& rows,
                            int64_t row_bins) {
  std::vector<Bytes> packed(rows.chunks.empty() ? 0 : rows.count);
  for (size_t row = 0; row < packed.size(); ++row) {
    const RowChunks& chunks =
        rows.chunks[row * (rows.chunks.size() / rows.count) + array.reduction];
    if (chunks.intensity.empty()) continue;
    packed[row] = bytes_of(array.holds_errors ? chunks.errors : chunks.intensity);
  }
  const auto values = array.holds_errors ? rows.errors : rows.intensity;
  return store.stage(rows.first, rows.count, bytes_of(values.subspan(array.first_bin)).data(),
                     row_bins * int64_t{sizeof(float)}, packed);
}

RowStore::Staged stage_causes(RowStore& store, const Rows& rows, int64_t first_frame) {
  const auto frames = static_cast<int64_t>(rows.statuses.size());
  if (rows.causes.empty() && store.is_blank(first_frame, frames)) return {};
  std::vector<std::byte> slots(frames * cause_bytes);
  for (size_t frame = 0; frame < rows.causes.size(); ++frame) {
    copy_cause(rows.causes[frame], &slots[frame * cause_bytes]);
  }
  return store.stage(first_frame, frames, slots.data(), cause_bytes);
}

RowLayout cause_layout(const Description& description) {
  return {"/entry/frames/cause", {description.capacity.frames}, RowLayout::Element::cause};
}

Handle creation_list(const RowLayout& layout) {
  Handle creation(H5Pcreate(H5P_DATASET_CREATE), layout.path);
  if (layout.element == RowLayout::Element::float32) {
    const float nan = std::numeric_limits<float>::quiet_NaN();
    check(H5Pset_fill_value(creation, H5T_NATIVE_FLOAT, &nan), layout.path);
  }
  return creation;
}

Hdf5Node add_chunked(const Hdf5Node& parent, const RowLayout& layout) {
  const Handle type = layout.element == RowLayout::Element::float32
                          ? Handle(H5Tcopy(H5T_NATIVE_FLOAT))
                          : text_type(cause_bytes);
  const Handle creation = chunked_list(
      layout, layout.compressed ? bitshuffle_values(parent, layout) : std::span<const unsigned>());
  return parent.dataset(layout.path, type, make_space(layout.shape), creation);
}

const char* interpretation_of(const Reduction& reduction) {
  const Axis::Kind slower = reduction.axes.front().kind;
  const bool is_list = slower == Axis::Kind::sector || slower == Axis::Kind::region;
  return reduction.axes.size() == 1 || is_list ? "spectrum" : "image";
}

void label_results(const Hdf5Node& array, const Reduction& reduction, bool errors) {
  array.attribute("long_name", errors ? "estimated intensity error" : "intensity")
      .attribute("units", "arbitrary units")
      .attribute("interpretation", interpretation_of(reduction));
}

void label_statuses(const Hdf5Node& statuses) {
  statuses.attribute("flag_values", std::vector<uint8_t>{0, 1, 2, 3, 4, 5, 6, 7})
      .attribute("flag_meanings",
                 "integrated missing damaged bad_monitor not_yet_done saturated overrun partial");
}

}  // namespace ringsum::nexus
