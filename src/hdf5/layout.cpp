#include "hdf5/layout.hpp"

#include <fmt/format.h>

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

std::string why_library(hid_t properties, const Layout& layout) {
  for (const Filter& filter : layout.filters) {
    if (!can_undo(filter)) return "it uses " + describe(filter);
  }
  if (layout.type.converted) return "its numbers are of an unusual type";
  if (layout.kind == H5D_COMPACT) return "its layout is compact";
  unsigned options = 0;
  if (layout.kind == H5D_CHUNKED) H5Pget_chunk_opts(properties, &options);
  if ((options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) != 0)
    return "its edge chunks are unfiltered";
  return "";
}

}  // namespace

Layout layout_of(const Node& dataset) {
  const Lock lock;
  const auto type = dataset.is_dataset() ? sample_type_of(dataset.id()) : std::nullopt;
  if (!type) throw InputError(dataset.name() + " is not a dataset of numbers");
  const Handle properties(H5Dget_create_plist(dataset.id()));
  if (!properties.valid()) throw InputError(dataset.name() + " cannot be read: " + last_error());
  Layout layout;
  layout.dimensions = dataset.dimensions();
  layout.type = *type;
  layout.kind = H5Pget_layout(properties);
  if (layout.kind == H5D_CHUNKED) {
    layout.chunk = chunk_of(dataset, properties, layout);
    layout.filters = filters_of(properties);
  }
  layout.is_external = H5Pget_external_count(properties) > 0;
  layout.needs_library = why_library(properties, layout);
  return layout;
}

Store place_of(const Node& dataset) {
  return {.file = dataset.file(), .dataset = dataset.path(), .fault = dataset.fault()};
}

Store store_of(const Node& dataset, const Layout& layout) {
  Store store = place_of(dataset);
  store.pixel_type = layout.type.name();
  for (const Filter& filter : layout.filters) {
    store.codec += (store.codec.empty() ? "" : " + ") + describe(filter);
    if (const Lock lock; !can_undo(filter) && H5Zfilter_avail(filter.id) <= 0) {
      store.refusal = fmt::format(
          "{} is compressed with HDF5 filter {}, for which this build has no decoder; set "
          "HDF5_PLUGIN_PATH to a folder that holds the filter's plugin",
          dataset.name(), filter.id);
    }
  }
  if (store.codec.empty()) store.codec = "none";
  return store;
}

std::string first_fault(const Stack& stack) {
  std::vector<const Store*> stores;
  stack.list_stores(stores);
  for (const Store* store : stores) {
    if (store->fault.any()) return store->file.string() + ": " + store->fault.cause;
  }
  return "";
}

std::vector<int64_t> unravel(int64_t index, std::span<const int64_t> sizes) {
  std::vector<int64_t> position(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0; index /= sizes[axis]) {
    position[axis] = index % sizes[axis];
  }
  return position;
}

}  // namespace ringsum::hdf5
