#include "library/memory_source.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "codec/filters.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"

namespace ringsum {
namespace {

class CallersBytes final : public FrameBytes {
 public:
  explicit CallersBytes(Frame frame) : frame_(std::move(frame)) {}

  size_t size() const override { return frame_.bytes.size(); }
  void read(size_t offset, std::span<uint8_t> out) const override {
    std::copy_n(data() + offset, out.size(), out.data());
  }
  const uint8_t* data() const override {
    return reinterpret_cast<const uint8_t*>(frame_.bytes.data());
  }
  size_t held_bytes() const override { return frame_.owner ? size() : 0; }

 private:
  Frame frame_;
};

Filter filter_of(Codec codec, PixelType type) {
  constexpr unsigned with_zstd = 3;
  switch (codec) {
    case Codec::bitshuffle_zstd:
      return {filter_id::bitshuffle, {0, 0, unsigned(pixel_bytes(type)), 0, with_zstd}};
    case Codec::lz4:
      return {filter_id::lz4, {}};
    case Codec::zstd:
      return {filter_id::zstd, {}};
    case Codec::gzip:
      return {filter_id::gzip, {}};
    case Codec::blosc:
      return {filter_id::blosc, {}};
    default:
      return {filter_id::lzf, {}};
  }
}

}  // namespace

MemorySource::MemorySource(const Frames& frames)
    : frames_(frames), parts_{{{}, {}, 0, frames.count}} {
  if (frames.count < 0 || frames.count > limits::frames) {
    throw InputError(fmt::format("the number of frames, {}, must lie between 1 and {}",
                                 frames.count, limits::frames));
  }
  if (frames.count > 0 && !frames.get) throw InputError("Frames::get is empty");
}

Frame MemorySource::get(int64_t frame) const {
  try {
    return frames_.get(frame);
  } catch (const FrameError&) {
    throw;
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    if (!callers_exception_) callers_exception_ = std::current_exception();
    throw RunError(fmt::format("frame {} could not be had from the caller", frame));
  }
}

EncodedFrame MemorySource::open_frame(int64_t index, const PixelRules& /*rules*/) const {
  const Frame frame = get(index);
  if (frame.bytes.data() == nullptr) throw FrameError(FrameStatus::missing, "it was not given");
  const PixelFormat format{frame.type};
  const auto stored = std::make_shared<CallersBytes>(frame);
  if (frame.codec == Codec::none) return {Encoding::raw, format, stored};
  if (frame.codec == Codec::bitshuffle_lz4) return {Encoding::bitshuffle_lz4, format, stored};

  PooledBuffer bytes(stored->size());
  stored->read(0, bytes.span());
  undo_filter(filter_of(frame.codec, frame.type), shape().pixels() * pixel_bytes(frame.type),
              bytes);
  return {Encoding::raw, format, to_frame_bytes(std::move(bytes))};
}

StatedGeometry MemorySource::geometry() const {
  throw InputError("frames in memory state no geometry, so --poni is needed");
}

FrameValues MemorySource::monitor(const std::string& path) const {
  throw InputError(
      fmt::format("frames in memory have no counter '{}'; give the monitor's values", path));
}

void MemorySource::rethrow_callers_exception() const {
  if (callers_exception_) std::rethrow_exception(callers_exception_);
}

}  // namespace ringsum
