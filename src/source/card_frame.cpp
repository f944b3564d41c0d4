#include "source/card_frame.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "engine/cuda/card_memory.hpp"
#include "engine/engine.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

[[noreturn]] void throw_unfetched(const DeviceError& error) {
  throw FrameError(FrameStatus::damaged, fmt::format("it could not be had ({})", error.what()));
}

// A compressed frame is one row of bytes.
gpu::CardPixels pixels_of(const Frame& frame, Shape shape) try {
  const auto [card, is_pinned] = gpu::locate(frame.bytes.data());
  if (!card || is_pinned) throw FrameError(FrameStatus::damaged, "it is not in a GPU's memory");
  const int64_t size = std::ssize(frame.bytes);
  if (frame.codec != Codec::none) return {*card, frame.bytes.data(), {1, size}, {size, 1}, 1};

  const int64_t width = sample_type_of(frame).bytes;
  if (size != shape.pixels() * width) {
    throw FrameError(FrameStatus::damaged,
                     fmt::format("the frame holds {} bytes, not {}", size, shape.pixels() * width));
  }
  const Strides strides = frame.strides.value_or(Strides{shape.columns * width, width});
  // A kernel that met such a pixel would end the caller's own use of the card too.
  if ((reinterpret_cast<intptr_t>(frame.bytes.data()) | strides.row | strides.column) % width !=
      0) {
    throw FrameError(FrameStatus::damaged, "its pixels are not aligned to their size");
  }
  return {*card, frame.bytes.data(), shape, strides, width};
} catch (const DeviceError& error) {
  throw_unfetched(error);
}

class StoredOnCard final : public gpu::PackableBytes {
 public:
  StoredOnCard(const Frame& frame, Shape shape)
      : pixels_(pixels_of(frame, shape)),
        is_raw_(frame.codec == Codec::none),
        owner_(frame.owner) {}

  const gpu::CardPixels& pixels() const { return pixels_; }

  size_t size() const override { return pixels_.bytes(); }
  size_t held_bytes() const override { return size(); }

  // Engines read in pieces so small that a copy for each would cost more than its bytes.
  void read(size_t offset, std::span<uint8_t> out) const override try {
    const std::scoped_lock lock(mutex_);
    if (fetched_.size() != size()) {
      if (out.size() == size()) return gpu::copy_pixels(pixels_, out.data());
      PooledBuffer whole(size());
      gpu::copy_pixels(pixels_, whole.data());
      fetched_ = std::move(whole);
    }
    std::copy_n(fetched_.data() + offset, out.size(), out.data());
  } catch (const DeviceError& error) {
    throw_unfetched(error);
  }

  int cuda_index() const override { return is_raw_ ? pixels_.card : -1; }
  void pack(void* to, void* stream) const override { gpu::queue_pixels(pixels_, {}, to, stream); }

 private:
  gpu::CardPixels pixels_;
  bool is_raw_;
  std::shared_ptr<const void> owner_;
  mutable std::mutex mutex_;  // guards what follows
  mutable PooledBuffer fetched_;
};

class NarrowedOnCard final : public gpu::PackableBytes {
 public:
  // `on_host` converts the stored bytes, and keeps them alive.
  NarrowedOnCard(std::shared_ptr<const FrameBytes> on_host, const gpu::CardPixels& pixels,
                 const gpu::Narrowing& narrowing)
      : on_host_(std::move(on_host)), pixels_(pixels), narrowing_(narrowing) {}

  size_t size() const override { return on_host_->size(); }
  size_t held_bytes() const override { return on_host_->held_bytes(); }
  void read(size_t offset, std::span<uint8_t> out) const override { on_host_->read(offset, out); }

  int cuda_index() const override { return pixels_.card; }
  void pack(void* to, void* stream) const override {
    gpu::queue_pixels(pixels_, narrowing_, to, stream);
  }

 private:
  std::shared_ptr<const FrameBytes> on_host_;
  gpu::CardPixels pixels_;
  gpu::Narrowing narrowing_;
};

}  // namespace

SampleType sample_type_of(const Frame& frame) {
  switch (frame.wide) {
    case WideType::uint64:
      return {SampleType::unsigned_integer, 8};
    case WideType::int64:
      return {SampleType::signed_integer, 8};
    case WideType::float64:
      return {SampleType::floating, 8};
    case WideType::float16:
      return {SampleType::floating, 2};
    default:
      return visit_pixel_type(frame.type, []<class T>(T) {
        return SampleType{std::is_floating_point_v<T> ? SampleType::floating
                          : std::is_signed_v<T>       ? SampleType::signed_integer
                                                      : SampleType::unsigned_integer,
                          sizeof(T)};
      });
  }
}

std::span<const std::byte> bytes_spanned(const Frame& frame, Shape shape) {
  if (!frame.strides || frame.bytes.data() == nullptr) return frame.bytes;
  const int64_t down = (shape.rows - 1) * frame.strides->row;
  const int64_t across = (shape.columns - 1) * frame.strides->column;
  return {frame.bytes.data() + std::min<int64_t>(down, 0) + std::min<int64_t>(across, 0),
          size_t(std::abs(down) + std::abs(across) + sample_type_of(frame).bytes)};
}

void wait_for_card(Card card, const char* what) try {
  gpu::wait_for_stream(card);
} catch (const DeviceError& error) {
  throw InputError(fmt::format("{} on cuda:{} cannot be used: {}", what, card.index, error.what()));
}

std::shared_ptr<const FrameBytes> bytes_on_card(const Frame& frame, Shape shape) {
  return std::make_shared<StoredOnCard>(frame, shape);
}

EncodedFrame wide_frame_on_card(const Frame& frame, Shape shape, const Conversion& conversion) {
  const auto stored = std::make_shared<StoredOnCard>(frame, shape);
  EncodedFrame narrow = frame_of_samples(sample_type_of(frame), stored, conversion);
  // The kernel applies neither a frame's own mask nor a file's scaling.
  if (conversion.mask || conversion.factor != 1 || conversion.offset != 0) return narrow;
  narrow.bytes = std::make_shared<NarrowedOnCard>(
      narrow.bytes, stored->pixels(),
      gpu::Narrowing{frame.wide, narrow.format.judged, conversion.format, conversion.rules});
  return narrow;
}

}  // namespace ringsum
