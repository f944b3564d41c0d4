#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "codec/compression.hpp"
#include "common/cores.hpp"
#include "common/file_mapping.hpp"
#include "hdf5/chunk_locator.hpp"
#include "source/datasets/dataset.hpp"
#include "source/files/pixels.hpp"

namespace ringsum::hdf5 {
namespace {

// Decoded chunks of several frames wait in memory until each of those frames has been asked for.
constexpr size_t most_bytes_waiting = size_t{1} << 31;

class FileBytes : public FrameBytes {
 public:
  FileBytes(std::shared_ptr<const InputFile> file, uint64_t offset, size_t size)
      : file_(std::move(file)), offset_(offset), size_(size) {}
  size_t size() const override { return size_; }
  void read(size_t offset, std::span<uint8_t> out) const override {
    file_->read(offset_ + offset, out);
    if (offset + out.size() == size_) file_->expect_not_rewritten();
  }
  std::shared_ptr<const FrameBytes> mapped() const override;

 protected:
  std::shared_ptr<const InputFile> file_;
  uint64_t offset_;
  size_t size_;
};

class MappedBytes final : public FileBytes {
 public:
  MappedBytes(const FileBytes& bytes, std::shared_ptr<const FileMapping> mapping)
      : FileBytes(bytes), mapping_(std::move(mapping)) {}
  const uint8_t* data() const override { return mapping_->at(offset_); }
  void confirm() const override {
    file_->expect_not_rewritten(offset_ + size_);
    if (mapping_->has_lost(offset_, size_)) throw_damaged("the file cannot be read");
  }

 private:
  std::shared_ptr<const FileMapping> mapping_;
};

std::shared_ptr<const FrameBytes> FileBytes::mapped() const {
  auto mapping = FileMapping::of(file_, offset_, size_);
  return mapping ? std::make_shared<MappedBytes>(*this, std::move(mapping)) : nullptr;
}

int64_t product(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

std::span<const int64_t> leading(const std::vector<int64_t>& sizes) {
  return std::span(sizes).first(sizes.size() - 2);
}

bool chunks_hold_whole_frames(const Layout& layout) {
  return std::ranges::equal(std::span(layout.chunk).last(2), std::span(layout.dimensions).last(2));
}

Store described(const Node& dataset, const Layout& layout) {
  Store store = store_of(dataset, layout);
  const auto& filters = layout.filters;
  store.chunks_prove_images =
      !layout.chunk.empty() && product(leading(layout.chunk)) == 1 && !layout.allocates_early;
  if (!is_pixel_type(layout.type)) {
    store.why_slow = "its pixels are " + full_name(layout.type);
  } else if (!layout.chunk.empty() && !chunks_hold_whole_frames(layout)) {
    store.why_slow = "its chunks do not have the shape of a frame";
  } else if (!filters.empty() && product(leading(layout.chunk)) > 1) {
    store.why_slow = fmt::format("each chunk holds {} frames", product(leading(layout.chunk)));
  } else if (filters.size() > 1 ||
             (filters.size() == 1 && !is_bitshuffle_lz4(filters[0], layout.type.bytes))) {
    store.why_slow = "it is stored with " + store.codec;
  }
  return store;
}

class ContiguousStack final : public Stack {
 public:
  ContiguousStack(const Layout& layout, Store store, uint64_t offset)
      : Stack(layout.dimensions, std::move(store)),
        file_(std::make_shared<InputFile>(this->store().file)),
        type_(layout.type),
        offset_(offset) {
    file_->set_landmark(offset, shape().pixels() * type_.bytes);
  }

  EncodedFrame open(int64_t image, const ValidityRules& validity) const override {
    if (store().fault.any()) store().fault.raise();
    const size_t size = shape().pixels() * type_.bytes;
    return uncompressed_frame(file_, offset_ + image * size, size, type_, validity);
  }

  void list_extents(int64_t image, std::vector<Extent>& extents) const override {
    const uint64_t size = shape().pixels() * type_.bytes;
    if (!store().fault.any()) extents.push_back({file_, offset_ + image * size, size});
  }

 private:
  std::shared_ptr<InputFile> file_;
  SampleType type_;
  uint64_t offset_;
};

class ChunkedStack final : public Stack {
 public:
  ChunkedStack(const Node& dataset, const Layout& layout, const Layout& stored,
               const std::shared_ptr<Caches>& caches)
      : Stack(layout.dimensions, described(dataset, layout)),
        layout_(layout),
        index_(dataset, stored, caches->windows),
        caches_(caches),
        tile_{layout.chunk.end()[-2], layout.chunk.back()},
        tiles_(product(std::span(index_.grid()).last(2))),
        depth_(product(leading(layout.chunk))),
        chunk_bytes_(product(layout.chunk) * layout.type.bytes) {
    if (depth_ == 1) return;
    static const int workers = allowed_cores();
    const double wanted = static_cast<double>(chunk_bytes_) * tiles_ * (workers + 1);
    caches_->chunks.grow_to(std::min<double>(wanted, most_bytes_waiting));
  }

  EncodedFrame open(int64_t image, const ValidityRules& validity) const override {
    const auto converted = [&](PooledBuffer samples) {
      return frame_of_samples(layout_.type, to_frame_bytes(std::move(samples)),
                              validity.conversion());
    };
    const Layer layer = layer_of(image);
    if (tile_ != shape()) return converted(gather(layer, image));
    const ChunkPlace place = find(layer.first_chunk);
    if (filters_applied(place) == 0) {
      expect_whole_chunk(place.size);
      const size_t size = chunk_bytes_ / depth_;
      return uncompressed_frame(index_.file(), place.offset + layer.level * size, size,
                                layout_.type, validity);
    }
    if (depth_ > 1) return converted(gather(layer, image));
    if (!engines_can_finish(place)) return converted(decode(place));
    const PixelType type = pixel_type_of(layout_.type);
    if (filters_applied(place) == 1) {
      return {Encoding::bitshuffle_lz4,
              {.type = type},
              std::make_shared<FileBytes>(index_.file(), place.offset, place.size)};
    }
    return frame_in_memory(undo_filters(place, 1), type, Encoding::bitshuffle_lz4);
  }

  int64_t prepare(int64_t image) const override {
    if (tiles_ > 1 || depth_ > 1) return image_count() - image;  // decoding dwarfs the look-up
    index_.prepare(image);
    return std::min(image_count() - image,
                    ChunkLocator::window_chunks - image % ChunkLocator::window_chunks);
  }

  // A chunk of several images is shared out among them.
  void list_extents(int64_t image, std::vector<Extent>& extents) const override {
    const Layer layer = layer_of(image);
    for (int64_t tile = 0; tile < tiles_; ++tile) {
      const ChunkPlace place = find(layer.first_chunk + tile);
      const uint64_t share = (place.size + layer.images - 1) / layer.images;
      extents.push_back({index_.file(), place.offset + layer.level % layer.images * share, share});
    }
  }

 private:
  // The chunks that hold an image are consecutive, and hold it at the same level.
  struct Layer {
    int64_t first_chunk;
    int64_t level;
    int64_t images;  // that these chunks hold between them
  };

  Layer layer_of(int64_t image) const {
    if (depth_ == 1) return {image * tiles_, 0, 1};
    const std::vector<int64_t> position = unravel(image, leading(dimensions()));
    Layer layer{0, 0, 1};
    for (size_t axis = 0; axis < position.size(); ++axis) {
      const int64_t size = layout_.chunk[axis], block = position[axis] / size;
      layer.first_chunk = layer.first_chunk * index_.grid()[axis] + block;
      layer.level = layer.level * size + position[axis] % size;
      layer.images *= std::min(size, dimensions()[axis] - block * size);
    }
    layer.first_chunk *= tiles_;
    return layer;
  }

  // More than any filter makes of a chunk, however small its blocks.
  size_t largest_stored() const { return 4 * chunk_bytes_ + 4096; }

  ChunkPlace find(int64_t chunk) const {
    const ChunkPlace place = index_.find(chunk);
    if (place.size > largest_stored()) {
      throw_damaged(fmt::format("its chunk of {} bytes is said to take {} in the file",
                                chunk_bytes_, place.size));
    }
    return place;
  }

  static bool skips(const ChunkPlace& place, size_t filter) {
    return (place.skipped_filters >> filter & 1) != 0;
  }

  size_t filters_applied(const ChunkPlace& place) const {
    size_t count = 0;
    for (size_t i = 0; i < layout_.filters.size(); ++i) count += !skips(place, i);
    return count;
  }

  bool engines_can_finish(const ChunkPlace& place) const {
    return is_pixel_type(layout_.type) && !skips(place, 0) &&
           is_bitshuffle_lz4(layout_.filters[0], layout_.type.bytes);
  }

  void expect_whole_chunk(size_t size) const {
    if (size != chunk_bytes_) {
      throw_damaged(fmt::format("its chunk holds {} bytes, not {}", size, chunk_bytes_));
    }
  }

  // Undoes the pipeline from its end, but for the first `kept` filters.
  PooledBuffer undo_filters(const ChunkPlace& place, size_t kept) const {
    PooledBuffer data(place.size);
    index_.file()->read(place.offset, data.span());
    index_.file()->expect_not_rewritten();
    for (size_t i = layout_.filters.size(); i-- > kept;) {
      const bool yields_pixels = i == 0 || (i == 1 && layout_.filters[0].id == filter_id::shuffle);
      if (skips(place, i)) continue;
      undo_filter(layout_.filters[i], yields_pixels ? chunk_bytes_ : largest_stored(), data);
    }
    return data;
  }

  PooledBuffer decode(const ChunkPlace& place) const {
    PooledBuffer samples = undo_filters(place, 0);
    expect_whole_chunk(samples.size());
    return samples;
  }

  PooledBuffer gather(const Layer& layer, int64_t image) const {
    const size_t width = layout_.type.bytes;
    PooledBuffer samples(shape().pixels() * width);
    for (int64_t i = 0; i < tiles_; ++i) {
      // Threads that share these chunks start at different ones, so they decode side by side.
      const int64_t tile = (i + image * 7919) % tiles_, chunk = layer.first_chunk + tile;
      const auto make = [&] { return decode(find(chunk)); };
      const auto decoded =
          depth_ == 1 ? std::make_shared<const PooledBuffer>(make())
                      : caches_->chunks.get({this, chunk}, chunk_bytes_, layer.images, make);
      const int64_t y = tile / index_.grid().back() * tile_.rows;
      const int64_t x = tile % index_.grid().back() * tile_.columns;
      const Shape used{std::min(tile_.rows, shape().rows - y),
                       std::min(tile_.columns, shape().columns - x)};
      copy_rectangle(decoded->data(), tile_.columns, {layer.level * tile_.rows, 0, used},
                     samples.data(), shape().columns, y, x, width);
    }
    return samples;
  }

  Layout layout_;
  ChunkLocator index_;
  std::shared_ptr<Caches> caches_;
  Shape tile_;     // the last two axes of a chunk
  int64_t tiles_;  // to an image
  int64_t depth_;  // images to a chunk
  size_t chunk_bytes_;
};

}  // namespace

EncodedFrame uncompressed_frame(const std::shared_ptr<const InputFile>& file, uint64_t offset,
                                size_t size, const SampleType& type,
                                const ValidityRules& validity) {
  return frame_of_samples(type, std::make_shared<FileBytes>(file, offset, size),
                          validity.conversion());
}

StackPointer chunked_stack(const Node& dataset, const Layout& layout,
                           const std::shared_ptr<Caches>& caches, const Layout* stored) {
  return std::make_shared<ChunkedStack>(dataset, layout, stored != nullptr ? *stored : layout,
                                        caches);
}

StackPointer contiguous_stack(const Node& dataset, const Layout& layout) {
  return std::make_shared<ContiguousStack>(layout, described(dataset, layout),
                                           layout.offset.value_or(0));
}

}  // namespace ringsum::hdf5
