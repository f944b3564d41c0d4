#include "source/datasets/library_stack.hpp"

#include <algorithm>
#include <cstring>

#include "hdf5/chunk_locator.hpp"

namespace ringsum::hdf5 {
namespace {

// A filter is not told the size to expect. Only the pages that are filled cost memory.
constexpr size_t largest_lent_chunk = size_t{1} << 30;

bool yields_to_other_filters = false;

template <int Id>
size_t decode_for_library(unsigned flags, size_t parameter_count, const unsigned* parameters,
                          size_t size, size_t* capacity, void** bytes) {
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
  try {
    PooledBuffer data(size);
    std::memcpy(data.data(), *bytes, size);
    undo_filter({Id, {parameters, parameters + parameter_count}}, largest_lent_chunk, data);
    void* decoded = H5allocate_memory(data.size(), false);
    if (decoded == nullptr) return 0;
    std::memcpy(decoded, data.data(), data.size());
    H5free_memory(std::exchange(*bytes, decoded));
    return *capacity = data.size();
  } catch (const std::exception& error) {
    H5Epush2(H5E_DEFAULT, "", "", 0, H5E_ERR_CLS, H5E_PLINE, H5E_READERROR, "%s", error.what());
    return 0;
  }
}

template <int Id>
void lend(const char* name) {
  if (yields_to_other_filters && H5Zfilter_avail(Id) > 0) return;
  // It claims to encode, or libhdf5 would refuse to create the datasets that we write chunks into.
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS,      Id, 1, 1, name, nullptr, nullptr,
                            decode_for_library<Id>};
  H5Zregister(&filter);
}

Store library_store(const Node& dataset, const Layout& layout) {
  Store store = store_of(dataset, layout);
  store.detour = layout.needs_library + ", so libhdf5 decodes it, on one core";
  if (const Lock lock; layout.kind == H5D_CONTIGUOUS && H5Dget_storage_size(dataset.id()) == 0) {
    store.fault.cause = "the dataset was never written";
  }
  return store;
}

class LibraryStack final : public Stack {
 public:
  LibraryStack(const Node& dataset, const Layout& layout, const std::shared_ptr<Caches>& caches)
      : Stack(layout.dimensions, library_store(dataset, layout)),
        type_(layout.type),
        chunk_(layout.chunk),
        file_(dataset.file()),
        caches_(caches) {
    file_.set_landmark(0, 0);
    type_.big_endian = false;
    if (!chunk_.empty()) index_.emplace(dataset, layout, caches);
  }

  EncodedFrame open(int64_t plane, const ValidityRules& validity) const override {
    if (store().fault.any()) store().fault.raise();
    if (index_) expect_chunks(*index_, plane);
    const auto dataset = caches_->datasets.get({this, 0}, 1, 0, [&] {
      Node opened = Node::root(store().file) / store().dataset;
      file_.expect_same_file();
      return opened;
    });
    if (!dataset->found()) dataset->fault().raise();
    try {
      if (dataset->dimensions().size() != dimensions().size() ||
          !std::ranges::equal(std::span(dimensions()).last(2),
                              std::span<const int64_t>(dataset->dimensions()).last(2))) {
        throw Error("the dataset changed shape during the run");
      }
      PooledBuffer samples = read_plane(*dataset, type_, plane);
      (index_ ? *index_->file() : file_).expect_not_rewritten();
      return frame_of_samples(type_, std::move(samples), validity);
    } catch (const std::runtime_error& error) {
      throw FrameError(FrameStatus::damaged, error.what());
    }
  }

 private:
  // libhdf5 would put the fill value in place of a chunk that was never written.
  void expect_chunks(const ChunkIndex& index, int64_t plane) const {
    const auto position = unravel(plane, std::span(dimensions()).first(chunk_.size() - 2));
    int64_t layer = 0;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      layer = layer * index.grid()[axis] + position[axis] / chunk_[axis];
    }
    const int64_t tiles = index.grid().end()[-2] * index.grid().back();
    for (int64_t tile = 0; tile < tiles; ++tile) index.find(layer * tiles + tile);
  }

  SampleType type_;
  std::vector<int64_t> chunk_;
  std::optional<ChunkIndex> index_;
  InputFile file_;
  std::shared_ptr<Caches> caches_;
};

}  // namespace

void yield_to_other_filters(bool yields) { yields_to_other_filters = yields; }

void lend_filters() {
  const Lock lock;
  static bool lent = false;
  if (std::exchange(lent, true)) return;
  lend<filter_id::bitshuffle>("bitshuffle");
  lend<filter_id::lz4>("LZ4");
  lend<filter_id::lzf>("LZF");
  lend<filter_id::zstd>("Zstandard");
  if (can_undo({filter_id::blosc, {}})) lend<filter_id::blosc>("Blosc");
}

PooledBuffer read_plane(const Node& dataset, const SampleType& type, int64_t plane, size_t axes) {
  const Lock lock;
  const std::vector<int64_t> sizes = dataset.dimensions();
  const auto position = unravel(plane, std::span(sizes).first(sizes.size() - axes));
  std::vector<hsize_t> start(position.begin(), position.end()), count(position.size(), 1);
  start.resize(sizes.size());
  count.insert(count.end(), sizes.end() - std::ptrdiff_t(axes), sizes.end());
  size_t bytes = type.bytes;
  for (const hsize_t size : count) bytes *= size;

  constexpr std::string_view failure = "libhdf5 cannot read it";
  const Handle in_file(H5Dget_space(dataset.id()), failure);
  const Handle in_memory(H5Screate_simple(std::ssize(count), count.data(), nullptr), failure);
  check(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr),
        failure);
  PooledBuffer samples(bytes);
  std::memset(samples.data(), 0, samples.size());  // for datasets that have no fill value
  check(H5Dread(dataset.id(), type.memory_type(), in_memory, in_file, H5P_DEFAULT, samples.data()),
        failure);
  return samples;
}

StackPointer library_stack(const Node& dataset, const Layout& layout,
                           const std::shared_ptr<Caches>& caches) {
  return std::make_shared<LibraryStack>(dataset, layout, caches);
}

}  // namespace ringsum::hdf5
