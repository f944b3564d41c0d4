// NumPy's .npy: a Python dictionary as text, then the array.
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "common/limits.hpp"
#include "source/images/decoder.hpp"
#include "source/images/header_text.hpp"

namespace ringsum::images {
namespace {

// The dictionary's text from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == header.npos) fail("the NumPy header lacks '{}'", key);
  return trim(header.substr(colon + 1));
}

SampleType parse_sample(std::string_view header) {
  const std::string_view value = value_of(header, "descr");
  if (value.starts_with('[')) fail("NumPy arrays of records are not supported");
  const auto words = split_words(value, "'\"");
  const std::string_view type = words.empty() ? "" : words[0];  // such as <u4
  constexpr std::string_view kinds = "uifb";                    // in the order of SampleType::Kind
  if (type.size() != 3 || std::string_view("<>|=").find(type[0]) == type.npos ||
      kinds.find(type[1]) == kinds.npos) {
    fail("the NumPy type {} is not supported", quote(type));
  }
  return checked_sample(static_cast<SampleType::Kind>(kinds.find(type[1])),
                        8 * to_count(type.substr(2), "the type's size"), type[0] == '>');
}

std::vector<int64_t> parse_dimensions(std::string_view header) {
  const std::string_view value = value_of(header, "shape");
  const size_t end = value.find(')');
  if (!value.starts_with('(') || end == value.npos) fail("the NumPy header's shape is malformed");
  std::vector<int64_t> dimensions;
  // Python 2 wrote (10L, 20L).
  for (const std::string_view word : split_words(value.substr(1, end - 1), ", L")) {
    dimensions.push_back(to_count(word, "a dimension"));
  }
  return dimensions;
}

bool parse_fortran_order(std::string_view header) {
  const std::string_view value = value_of(header, "fortran_order");
  if (!value.starts_with("True") && !value.starts_with("False")) {
    fail("the NumPy header's fortran_order is malformed");
  }
  return value.starts_with("True");
}

std::string read_npy_header(const Content& content, size_t& data_offset) {
  uint8_t start[12] = {};  // magic, version, then a length of two bytes or, later, four
  content.read(0, start);
  const int version = start[6];
  if (version < 1 || version > 3) fail("NumPy format version {} is not supported", version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, start + 8, length_bytes);
  if (length > limits::header_bytes) {
    fail("a header of {} bytes is past the limit of {}", length, limits::header_bytes);
  }
  data_offset = 8 + length_bytes + length;
  std::string header = content.text(8 + length_bytes, length);
  if (header.size() < length) fail("the NumPy header is cut short");
  return header;
}

// Copies `count` items of `width` bytes between two spacings.
template <size_t width>
void copy_spaced(const uint8_t* from, size_t from_step, uint8_t* to, size_t to_step, size_t count) {
  for (size_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, width);
}

// One frame of a batch.
class BatchFrame final : public FrameBytes {
 public:
  BatchFrame(std::shared_ptr<const PooledBuffer> batch, size_t offset, size_t size)
      : batch_(std::move(batch)), offset_(offset), size_(size) {}

  size_t size() const override { return size_; }
  void read(size_t offset, std::span<uint8_t> out) const override {
    std::copy_n(data() + offset, out.size(), out.data());
  }
  const uint8_t* data() const override { return batch_->data() + offset_; }
  size_t held_bytes() const override { return size_; }

 private:
  std::shared_ptr<const PooledBuffer> batch_;
  size_t offset_, size_;
};

class NpyFile final : public ImageDecoder {
 public:
  NpyFile(const std::filesystem::path& file, const Content& content) : ImageDecoder(file) {
    const std::string header = read_npy_header(content, data_offset_);
    const std::vector<int64_t> dimensions = parse_dimensions(header);
    const size_t rank = dimensions.size();
    if (rank != 2 && rank != 3) {
      fail("the array's shape is ({}): an image has 2 dimensions and a stack 3",
           fmt::join(dimensions, ", "));
    }
    layout_ = {checked_shape(dimensions[rank - 2], dimensions[rank - 1]), parse_sample(header)};
    fortran_order_ = parse_fortran_order(header);
    frames_ = rank == 3 ? dimensions[0] : 1;
    describe(ImageFormat::npy, content, layout_, frames_);
    const size_t end = data_offset_ + frames_ * layout_.bytes();
    if (!content.ends_at(end) && content.text(end, 6) == "\x93NUMPY") {
      fail("the file holds several arrays, one after another: save them as one stack");
    }
  }

 private:
  StoredFrame stored_frame(const Content& content, int64_t index) const override {
    if (fortran_order_) return {layout_, frame_of_batch(content, index)};
    return {layout_, content.window(data_offset_ + index * layout_.bytes(), layout_.bytes())};
  }

  // In Fortran order the frame is the fastest axis, so each is spread over the whole file. They
  // are gathered many at a time, and a batch lives while a thread is working through it.
  std::shared_ptr<const FrameBytes> frame_of_batch(const Content& content, int64_t index) const {
    const size_t size = layout_.bytes();
    const int64_t most = std::clamp<int64_t>(int64_t((size_t{1} << 28) / size), 1, frames_);
    const int64_t first = index / most * most;
    const std::lock_guard lock(batches_mutex_);
    auto batch = batches_[first].lock();
    if (!batch) {
      batches_[first] = batch = std::make_shared<const PooledBuffer>(
          gather(content, first, std::min(most, frames_ - first)));
    }
    thread_local std::shared_ptr<const PooledBuffer> last_batch;
    last_batch = index + 1 < frames_ ? batch : nullptr;
    return std::make_shared<BatchFrame>(batch, (index - first) * size, size);
  }

  PooledBuffer gather(const Content& content, size_t first, size_t count) const {
    content.require(data_offset_, frames_ * layout_.bytes());
    const size_t rows = layout_.shape.rows, columns = layout_.shape.columns;
    const size_t width = layout_.sample.bytes;
    const size_t stride = frames_ * width;  // from one pixel of a frame to the one below it
    const auto copy = width == 1   ? copy_spaced<1>
                      : width == 2 ? copy_spaced<2>
                      : width == 4 ? copy_spaced<4>
                                   : copy_spaced<8>;
    // Past a page, reading each pixel's run by itself costs less than reading what lies between.
    const bool one_by_one = stride - count * width > 4096;
    const size_t band = one_by_one ? 1 : std::max<size_t>((size_t{1} << 18) / stride, 1);
    PooledBuffer batch(count * layout_.bytes());
    const PooledBuffer runs((band - 1) * stride + count * width);
    for (size_t start = 0; start < rows * columns; start += band) {
      const size_t pixels = std::min(band, rows * columns - start);
      content.read(data_offset_ + start * stride + first * width,
                   runs.span().first((pixels - 1) * stride + count * width));
      for (size_t done = 0; done < pixels;) {
        const size_t row = (start + done) % rows, column = (start + done) / rows;
        const size_t down = std::min(pixels - done, rows - row);
        for (size_t frame = 0; frame < count; ++frame) {
          copy(runs.data() + done * stride + frame * width, stride,
               batch.data() + ((frame * rows + row) * columns + column) * width, columns * width,
               down);
        }
        done += down;
      }
    }
    return batch;
  }

  Layout layout_;
  int64_t frames_ = 1;
  bool fortran_order_ = false;
  size_t data_offset_ = 0;
  mutable std::mutex batches_mutex_;
  mutable std::map<int64_t, std::weak_ptr<const PooledBuffer>> batches_;  // by first frame
};

}  // namespace

std::vector<double> read_npy_list(const Content& content) {
  size_t offset = 0;
  const std::string header = read_npy_header(content, offset);
  const SampleType type = parse_sample(header);
  const std::vector<int64_t> dimensions = parse_dimensions(header);
  double count = 1;
  for (const int64_t size : dimensions) count *= static_cast<double>(size);
  if (count > limits::frames) fail("the array is past the limit of {} values", limits::frames);
  if (parse_fortran_order(header) &&
      std::ranges::count(dimensions, 1) + 1 < std::ssize(dimensions)) {
    fail("the array has several axes and is in Fortran order: save its ravel()");
  }
  return samples_as_doubles(type, *content.window(offset, static_cast<size_t>(count) * type.bytes));
}

std::unique_ptr<ImageDecoder> open_npy(const std::filesystem::path& file, const Content& content) {
  return std::make_unique<NpyFile>(file, content);
}

}  // namespace ringsum::images
