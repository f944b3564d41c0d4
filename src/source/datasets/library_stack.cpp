#include <algorithm>

#include "source/datasets/dataset.hpp"

namespace ringsum::hdf5 {
namespace {

Store library_store(const Node& dataset, const Layout& layout) {
  Store store = store_of(dataset, layout);
  store.why_slow = layout.needs_library + ", so libhdf5 decodes it, on one core";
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
    if (!chunk_.empty()) index_.emplace(dataset, layout, caches->windows);
  }

  EncodedFrame open(int64_t image, const ValidityRules& validity) const override {
    if (store().fault.any()) store().fault.raise();
    if (index_) expect_chunks(*index_, image);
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
      PooledBuffer samples = read_samples(*dataset, type_, image);
      (index_ ? *index_->file() : file_).expect_not_rewritten();
      return frame_of_samples(type_, to_frame_bytes(std::move(samples)), validity.conversion());
    } catch (const std::runtime_error& error) {
      throw FrameError(FrameStatus::damaged, error.what());
    }
  }

 private:
  // libhdf5 would put the fill value in place of a chunk that was never written.
  void expect_chunks(const ChunkLocator& index, int64_t image) const {
    const auto position = unravel(image, std::span(dimensions()).first(chunk_.size() - 2));
    int64_t layer = 0;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      layer = layer * index.grid()[axis] + position[axis] / chunk_[axis];
    }
    const int64_t tiles = index.grid().end()[-2] * index.grid().back();
    for (int64_t tile = 0; tile < tiles; ++tile) index.find(layer * tiles + tile);
  }

  SampleType type_;
  std::vector<int64_t> chunk_;
  std::optional<ChunkLocator> index_;
  InputFile file_;
  std::shared_ptr<Caches> caches_;
};

}  // namespace

StackPointer library_stack(const Node& dataset, const Layout& layout,
                           const std::shared_ptr<Caches>& caches) {
  return std::make_shared<LibraryStack>(dataset, layout, caches);
}

}  // namespace ringsum::hdf5
