#include "source/memory_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "codec/filters.hpp"
#include "common/input_name.hpp"
#include "common/limits.hpp"
#include "ringsum/error.hpp"
#include "source/card_frame.hpp"
#include "source/files/geometry_changes.hpp"
#include "source/files/scan_pixels.hpp"
#include "source/hdf5/scanner.hpp"
#include "source/images/number_list.hpp"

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

EncodedFrame decoded_for_engines(const Frame& frame, Shape shape, bool is_on_card) {
  const PixelFormat format{frame.type};
  const std::shared_ptr<const FrameBytes> stored =
      is_on_card ? bytes_on_card(frame, shape) : std::make_shared<CallersBytes>(frame);
  if (frame.codec == Codec::none) return {Encoding::raw, format, stored};
  if (frame.codec == Codec::bitshuffle_lz4) return {Encoding::bitshuffle_lz4, format, stored};

  PooledBuffer bytes(stored->size());
  stored->read(0, bytes.span());
  undo_filter(filter_of(frame.codec, frame.type), shape.pixels() * pixel_bytes(frame.type), bytes);
  return {Encoding::raw, format, to_frame_bytes(std::move(bytes))};
}

EncodedFrame wide_frame(const Frame& frame, Shape shape, bool is_on_card,
                        const ValidityRules& validity) {
  const auto pixels = static_cast<size_t>(shape.pixels());
  const SampleType type = sample_type_of(frame);
  if (frame.codec != Codec::none || frame.bytes.size() != type.bytes * pixels ||
      (!frame.mask.empty() && frame.mask.size() != pixels)) {
    throw FrameError(FrameStatus::damaged, "it or its mask does not have the frames' size");
  }
  const auto bytes = std::make_shared<CallersBytes>(frame);
  Conversion conversion = validity.conversion();
  if (!frame.mask.empty()) conversion.mask = {bytes, frame.mask.data()};
  if (is_on_card) return wide_frame_on_card(frame, shape, conversion);
  return frame_of_samples(type, bytes, std::move(conversion));
}

}  // namespace

class MemorySource::CallersStack final : public Stack {
 public:
  CallersStack(const MemorySource& source, const std::vector<int64_t>& dimensions)
      : Stack(dimensions, {}), source_(source) {}

  EncodedFrame open(int64_t image, const ValidityRules& validity) const override {
    return source_.open_stored(image, validity);
  }

 private:
  const MemorySource& source_;
};

MemorySource::MemorySource(const Frames& frames, bool use_file_mask, Trust trust)
    : frames_(frames), parts_{{{}, {}, 0, frames.count}} {
  if (frames.count < 0 || frames.count > limits::frames) {
    throw InputError(fmt::format("the number of frames, {}, must lie between 1 and {}",
                                 frames.count, limits::frames));
  }
  if (frames.count > 0 && !frames.get) throw InputError("Frames::get is empty");
  if (frames.card) wait_for_card(*frames.card, "the frames");
  if (frames.described_by.empty()) return;
  SourceOptions options;
  options.use_file_mask = use_file_mask;
  options.trust = trust;
  described_ = {hdf5::Scanner(options).scan_elsewhere(
      frames.described_by, [this](const std::vector<int64_t>& dimensions) {
        return std::make_shared<CallersStack>(*this, dimensions);
      })};
  if (described_[0].shape() != shape() || described_[0].frames() < frames.count) {
    throw InputError(frames.described_by + " does not have the shape of the frames");
  }
  for (const Store* store : described_[0].stores()) {
    if (!store->refusal.empty()) throw InputError(store->refusal);
  }
  mask_ = read_series_mask(described_);
}

Image<float> MemorySource::pending_flat() const { return read_series_flat(described_); }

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

EncodedFrame MemorySource::open_frame(int64_t index, const PixelRules& rules) const {
  if (described_.empty()) return open_stored(index, {.rules = rules});
  return open_scan_frame(described_[0], described_[0].ranges[0], index, rules);
}

EncodedFrame MemorySource::open_stored(int64_t index, const ValidityRules& validity) const {
  const Frame frame = get(index);
  if (frame.bytes.data() == nullptr) throw FrameError(FrameStatus::missing, "it was not given");
  const auto pixels = static_cast<size_t>(shape().pixels());
  const bool is_on_card = frames_.card.has_value();
  if (frame.strides && !(is_on_card && frame.codec == Codec::none)) {
    throw FrameError(FrameStatus::damaged, "only plain pixels on a GPU can have strides");
  }
  if (frame.wide != WideType::none) return wide_frame(frame, shape(), is_on_card, validity);
  EncodedFrame stored = decoded_for_engines(frame, shape(), is_on_card);
  if (frame.mask.empty() && described_.empty()) return stored;
  if ((stored.encoding == Encoding::raw &&
       stored.bytes->size() != pixels * pixel_bytes(frame.type)) ||
      (!frame.mask.empty() && frame.mask.size() != pixels)) {
    throw FrameError(FrameStatus::damaged, "it or its mask does not have the frames' size");
  }
  if (frame.mask.empty()) return stored;
  stored.format = narrowed(stored.format, validity.format);
  PooledBuffer floats = to_valid_floats(stored, shape(), validity.rules);
  const std::span<float> values = floats_in(floats);
  for (size_t i = 0; i < pixels; ++i) values[i] = frame.mask[i] != 0 ? NAN : values[i];
  return judged_frame(std::move(floats));
}

std::vector<GeometryChange> MemorySource::geometry_changes(const FrameSelection& frames) const {
  return find_geometry_changes(described_, frames);
}

StatedGeometry MemorySource::geometry() const {
  throw InputError("frames in memory state no geometry, so --poni is needed");
}

FrameValues MemorySource::monitor(const std::string& path) const {
  if (const InputName name = parse_input_name(path); names_a_file(path) && !name.has_selector()) {
    FrameValues list{name.file.stem(), "", read_number_list(name.file, "list of values")};
    if (std::ssize(list.values) == frames_.count) return list;
    throw InputError(fmt::format("{} has {} values, but there are {} frames", path,
                                 list.values.size(), frames_.count));
  }
  throw InputError(
      fmt::format("frames in memory have no counter '{}'; give the monitor's values", path));
}

void MemorySource::rethrow_callers_exception() const {
  if (callers_exception_) std::rethrow_exception(callers_exception_);
}

}  // namespace ringsum
