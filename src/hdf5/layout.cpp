#include "hdf5/layout.hpp"

#include <fmt/format.h>

#include <climits>

#include "common/limits.hpp"

namespace ringsum::hdf5 {
namespace {

std::vector<Filter> filters_of(hid_t properties) {
  std::vector<Filter> filters;
  for (int i = 0; i < H5Pget_nfilters(properties); ++i) {
    unsigned flags = 0, values[32];
    size_t count = std::size(values);
    const int id = H5Pget_filter2(properties, i, &flags, &count, values, 0, nullptr, nullptr);
    filters.push_back({id, {values, values + (id < 0 ? 0 : std::min(count, std::size(values)))}});
  }
  return filters;
}

std::vector<int64_t> chunk_of(const Node& dataset, hid_t properties, const Layout& layout) {
  hsize_t sizes[H5S_MAX_RANK];
  const int rank = H5Pget_chunk(properties, H5S_MAX_RANK, sizes);
  if (rank != std::ssize(layout.dimensions)) throw InputError(dataset.name() + " is damaged");
  hsize_t bytes = layout.type.bytes;
  for (const hsize_t size : std::span(sizes, rank)) {
    if (size == 0 || size > limits::chunk_bytes / bytes) {
      throw InputError(fmt::format("{} has chunks that are empty or past the limit of {} bytes",
                                   dataset.name(), limits::chunk_bytes));
    }
    bytes *= size;
  }
  return {sizes, sizes + rank};
}

std::vector<RawFile> raw_files_of(const Node& dataset, hid_t properties) {
  std::vector<RawFile> files;
  for (int i = 0, count = H5Pget_external_count(properties); i < count; ++i) {
    char name[PATH_MAX + 1]{};
    off_t offset = 0;
    hsize_t size = 0;
    if (H5Pget_external(properties, i, PATH_MAX, name, &offset, &size) < 0) {
      throw InputError(dataset.name() + ": its list of raw files cannot be read: " + last_error());
    }
    files.push_back({name, uint64_t(offset), size});
  }
  return files;
}

std::string why_library(hid_t properties, const Layout& layout) {
  for (const Filter& filter : layout.filters) {
    if (!can_undo(filter)) return "it uses " + describe(filter);
  }
  if (layout.has_unusual_type) return "its numbers are of an unusual type";
  if (layout.kind == Layout::Kind::compact) return "its layout is compact";
  unsigned options = 0;
  if (layout.kind == Layout::Kind::chunked) H5Pget_chunk_opts(properties, &options);
  if ((options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) != 0)
    return "its edge chunks are unfiltered";
  return "";
}

}  // namespace

Layout layout_of(const Node& dataset) {
  const Lock lock;
  const auto type = stored_type_of(dataset);
  if (!type) throw InputError(dataset.name() + " is not a dataset of numbers");
  const Handle properties(H5Dget_create_plist(dataset.id()));
  if (!properties.valid()) throw InputError(dataset.name() + " cannot be read: " + last_error());
  Layout layout;
  layout.dimensions = dataset.dimensions();
  layout.type = type->samples;
  layout.has_unusual_type = type->is_unusual;
  layout.stored_sample_bytes = type->bytes;
  const H5D_layout_t kind = H5Pget_layout(properties);
  if (kind == H5D_COMPACT) layout.kind = Layout::Kind::compact;
  if (kind == H5D_VIRTUAL) layout.kind = Layout::Kind::mapped;
  if (kind == H5D_CONTIGUOUS && H5Dget_storage_size(dataset.id()) > 0) {
    layout.offset = H5Dget_offset(dataset.id());
  }
  if (kind == H5D_CHUNKED) {
    layout.kind = Layout::Kind::chunked;
    layout.chunk = chunk_of(dataset, properties, layout);
    layout.filters = filters_of(properties);
    H5D_alloc_time_t time = H5D_ALLOC_TIME_DEFAULT;
    H5Pget_alloc_time(properties, &time);
    layout.allocates_early = time != H5D_ALLOC_TIME_INCR;
  }
  hsize_t most[H5S_MAX_RANK];
  const int rank = H5Sget_simple_extent_dims(Handle(H5Dget_space(dataset.id())), nullptr, most);
  layout.can_grow = !std::equal(most, most + std::max(rank, 0), layout.dimensions.begin(),
                                layout.dimensions.end(),
                                [](hsize_t limit, int64_t size) { return limit == hsize_t(size); });
  layout.raw_files = raw_files_of(dataset, properties);
  layout.needs_library = why_library(properties, layout);
  return layout;
}

}  // namespace ringsum::hdf5
