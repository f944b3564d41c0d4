#include "bench/stages.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>

#include "bench/stopwatch.hpp"
#include "codec/bitshuffle.hpp"
#include "codec/byte_order.hpp"
#include "common/parallel.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/damage.hpp"

namespace ringsum {
namespace {

constexpr size_t scan_window_bytes = size_t{128} << 10;
constexpr size_t cache_line_bytes = 64;

}  // namespace

FrameScanner::FrameScanner(Shape shape, std::string_view kernel)
    : shape_(shape), window_(scan_window_bytes + cpu::lz4_padding) {
  for (const auto [built, runs_here] : cpu::built_kernels()) {
    if (runs_here && (kernel_ == nullptr || kernel == built->name)) kernel_ = built;
  }
}

void FrameScanner::read(const EncodedFrame& frame) {
  if (frame.bytes->data() != nullptr) return;
  const size_t size = frame.bytes->size();
  for (size_t offset = 0; offset < size; offset += scan_window_bytes) {
    frame.bytes->read(offset, {window_.data(), std::min(scan_window_bytes, size - offset)});
  }
}

const uint8_t* FrameScanner::take(const FrameBytes& bytes, size_t count) {
  if (const size_t unused = end_ - next_; count > unused) {
    const size_t left = unused + bytes.size() - fetched_;
    if (count > left) throw_chunk_too_short();
    std::memmove(window_.data(), &window_[next_], unused);
    next_ = 0;
    end_ = std::min(left, std::max(count, scan_window_bytes));
    window_.resize(std::max(window_.size(), end_ + cpu::lz4_padding));
    bytes.read(fetched_, {&window_[unused], end_ - unused});
    fetched_ += end_ - unused;
  }
  next_ += count;
  return &window_[next_ - count];
}

void FrameScanner::read_and_decode(const EncodedFrame& frame) {
  if (frame.encoding == Encoding::raw) return read(frame);
  const FrameBytes& bytes = *frame.bytes;
  const int width = pixel_bytes(frame.format.type);
  next_ = end_ = fetched_ = 0;
  const BitshuffleHeader header = parse_bitshuffle_header(
      {take(bytes, bitshuffle_header_bytes), bitshuffle_header_bytes}, shape_.pixels(), width);
  for (size_t block = 0; block < header.full_blocks + (header.last_block_elements > 0); ++block) {
    const size_t pixels =
        block < header.full_blocks ? header.block_elements : header.last_block_elements;
    const size_t size = pixels * width;
    block_.resize(std::max(block_.size(), size + cpu::lz4_padding + cache_line_bytes));
    uint8_t* const out = &block_[-reinterpret_cast<uintptr_t>(block_.data()) % cache_line_bytes];
    const size_t plane_bytes = size == cpu::segment_bytes ? pixels / 8 : 0;
    const size_t length = load_big_endian(take(bytes, 4), 4);
    if (kernel_->expand_lz4(take(bytes, length), length, out, size, plane_bytes) == 0) {
      throw_damaged_block(block);
    }
  }
}

double time_stage(const Source& source, ScanStage stage, std::string_view kernel, int threads,
                  double seconds) {
  std::atomic<int64_t> frames = 0;
  const Stopwatch watch;
  parallel_for(threads, threads, [&](int64_t, int) {
    FrameScanner scanner(source.shape(), kernel);
    do {
      (scanner.*stage)(source.open_frame(frames++));
    } while (watch.seconds() < seconds);
  });
  return static_cast<double>(frames) / watch.seconds();
}

}  // namespace ringsum
