#include "engine/gpu/uploader.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <utility>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "codec/bitshuffle.hpp"
#include "codec/byte_order.hpp"
#include "engine/batch_rows.hpp"

namespace ringsum::gpu {
namespace {

// For each CopyWay. Pinning takes 0.4 ms a MB.
constexpr std::array<size_t, 3> slot_bytes_of = {4 << 20, 2 << 20, 6 << 20};
constexpr size_t longest_slot_bytes = std::ranges::max(slot_bytes_of);
constexpr size_t piece_bytes = size_t{128} << 10;
constexpr size_t most_jobs = 64;
constexpr size_t sparse_block_bytes = 360;  // on average, with some 80 pixels lit
constexpr size_t length_bytes = 4;
constexpr int index_mark = 2;  // the slots have 0 and 1

size_t padded_size(size_t chunk_bytes) { return (chunk_bytes + chunk_padding + 63) / 64 * 64; }

// Chunks vary in size, and every change of a buffer stalls the card.
size_t with_margin(size_t bytes) { return (bytes + bytes / 4 + 4095) / 4096 * 4096; }

// `to` is aligned.
void copy_past_cache(std::span<const uint8_t> from, uint8_t* to) {
  size_t at = 0;
#ifdef __SSE2__
  for (; at + sizeof(__m128i) <= from.size(); at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[at])));
  }
  _mm_sfence();
#endif
  std::ranges::copy(from.subspan(at), to + at);
}

FrameJob blank_job(const Validity& validity) {
  static_assert(Validity::max_intervals == int{most_intervals});
  FrameJob job{};
  job.pixel_bits = 8 * pixel_bytes(validity.type);
  job.is_float = validity.type == PixelType::float32;
  job.is_signed = !job.is_float && visit_pixel_type(validity.type, [](auto zero) {
    return std::is_signed_v<decltype(zero)>;
  });
  job.plain_bits = validity.plain_bits;
  job.intervals = validity.count;
  job.overloads = validity.overloads;
  for (int index = 0; index < validity.count; ++index) {
    job.invalid_low[index] = validity.invalid[index].low;
    job.invalid_high[index] = validity.invalid[index].high;
  }
  return job;
}

}  // namespace

Uploader::Uploader(const Device& device, Queue& queue, CopyChoice& choice)
    : device_(device), queue_(queue), choice_(choice), piece_(piece_bytes) {}

void Uploader::begin(const Plan& plan, size_t upload_bytes) {
  upload_bytes_ = upload_bytes;
  pixels_ = plan.pixels();
  rules_ = plan.pixel_rules;
}

bool Uploader::fits(const EncodedFrame& frame) const {
  return jobs_.empty() ||
         (jobs_.size() < most_jobs && end_ + padded_size(frame.bytes->size()) <= on_card_.size);
}

// Frames that failed may have left bytes behind, which nothing refers to.
void Uploader::begin_upload(size_t frame_bytes) {
  sent_ = used_ = end_ = 0;
  tables_.clear();
  const auto upload_bytes = [this](size_t frame) {
    return std::max(frame, std::min(most_jobs * frame, upload_bytes_));
  };
  if (on_card_.size >= upload_bytes(frame_bytes)) return;
  queue_.wait();
  on_card_ = {};  // first, so that both need not fit
  on_card_ = device_.allocate(upload_bytes(with_margin(frame_bytes)));
  const size_t slots_bytes = 2 * std::min(on_card_.size, longest_slot_bytes);
  if (slots_.size < slots_bytes) slots_ = device_.pin(slots_bytes);
}

void Uploader::add(const EncodedFrame& frame, uint32_t number) {
  const size_t size = frame.bytes->size();
  // LZ4 can grow a block of 8 bytes to 13 with its length; nothing grows a frame more.
  if (size > 2 * size_t(pixels_) * pixel_bytes(frame.format.type) + 4096) {
    throw FrameError(FrameStatus::damaged, "the chunk is larger than any frame of this shape");
  }
  if (jobs_.empty()) begin_upload(padded_size(size));
  skip_to_end();
  FrameJob job = blank_job(make_validity(frame.format, rules_));
  job.bytes = std::exchange(end_, end_ + padded_size(size));
  job.frame = number;
  if (frame.encoding == Encoding::bitshuffle_lz4) {
    copy_chunk(*frame.bytes, job);
  } else if (queue_.take(*frame.bytes, on_card_, job.bytes)) {
    send_slot();
    taken_.push_back(frame.bytes);
  } else {
    for (size_t at = 0; at < size;) at += copy_piece(*frame.bytes, at).size();
  }
  jobs_.push_back(job);
}

// Passes over the last frame's padding, and whatever of it could not be read.
void Uploader::skip_to_end() {
  if (used_ > 0 && end_ - sent_ < slot_bytes_) {
    used_ = end_ - sent_;
  } else {
    send_slot();
    sent_ = end_;
  }
}

// Copies the next few bytes from `at` on, and returns them, in cache.
std::span<const uint8_t> Uploader::copy_piece(const FrameBytes& bytes, size_t at) {
  if (used_ == slot_bytes_) send_slot();
  if (used_ == 0) open_slot();
  const size_t size = std::min({piece_bytes, bytes.size() - at, slot_bytes_ - used_});
  uint8_t* const pinned = slot() + used_;
  const uint8_t* piece = pinned;
  if (is_direct_) {
    bytes.read(at, {pinned, size});
  } else {
    piece = bytes.data() != nullptr ? bytes.data() + at : piece_.data();
    if (bytes.data() == nullptr) bytes.read(at, {piece_.data(), size});
    copy_past_cache({piece, size}, pinned);
  }
  used_ += size;
  return {piece, size};
}

// Walks the blocks' lengths on the way.
void Uploader::copy_chunk(const FrameBytes& bytes, FrameJob& job) {
  const size_t size = bytes.size();
  const int width = int(job.pixel_bits / 8);
  std::span<const uint8_t> piece = copy_piece(bytes, 0);
  const BitshuffleHeader header = parse_bitshuffle_header(piece, pixels_, width);
  job.block_pixels = header.block_elements;
  job.blocks = header.full_blocks + (header.last_block_elements > 0);
  job.is_default = header.block_elements * width == default_block_bytes;
  job.is_sparse = job.is_default && !job.is_float && job.plain_bits > 0 &&
                  size <= job.blocks * sparse_block_bytes;
  if (job.blocks > size / length_bytes) throw_chunk_too_short();

  job.block_table = tables_.size();
  tables_.resize(tables_.size() + job.blocks + 1);
  uint32_t* const table = &tables_[job.block_table];
  size_t at = bitshuffle_header_bytes;
  uint32_t block = 0;
  // A length that two pieces share is put together a byte at a time.
  size_t length = 0;
  size_t bytes_known = 0;
  for (size_t start = 0; start < size; start += piece.size()) {
    if (start > 0) piece = copy_piece(bytes, start);
    const size_t end = start + piece.size();
    while (block < job.blocks && at + bytes_known < end) {
      if (bytes_known == 0 && at + length_bytes <= end) {
        length = load_big_endian(&piece[at - start], length_bytes);
      } else {
        length = length << 8 | piece[at + bytes_known - start];
        if (++bytes_known < length_bytes) continue;
      }
      table[block++] = job.bytes + at;
      at += length_bytes + length;
      length = bytes_known = 0;
    }
  }
  if (block < job.blocks || at + header.loose_elements * width > size) throw_chunk_too_short();
  table[job.blocks] = job.bytes + at;
}

void Uploader::open_slot() {
  queue_.wait_for_mark(slot_);
  const CopyWay way = choice_.way();
  is_direct_ = way != CopyWay::past_cache;
  slot_bytes_ = std::min(slots_.size / 2, slot_bytes_of[size_t(way)]);
}

void Uploader::send_slot() {
  if (used_ == 0) return;
  queue_.write(on_card_, sent_, {slot(), used_});
  queue_.set_mark(slot_);
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  choice_.count(used_, now.count());
  slot_ = 1 - slot_;
  sent_ += std::exchange(used_, 0);
}

Upload Uploader::send() {
  send_slot();
  const size_t block_tables = std::span(jobs_).size_bytes();
  const size_t filled = block_tables + std::span(tables_).size_bytes();
  const size_t sequences = (filled + 255) / 256 * 256;
  // A sequence takes at least 3 bytes of the upload, and 8 of the index.
  const size_t needed = sequences + (tables_.empty() ? 0 : (end_ / 3 + 1) * 8);
  if (filled > pinned_index_.size || needed > index_.size) {
    queue_.wait();
    if (filled > pinned_index_.size) pinned_index_ = device_.pin(4 * filled);
    if (needed > index_.size) {
      index_ = {};
      index_ = device_.allocate(with_margin(needed));
    }
  }
  queue_.wait_for_mark(index_mark);
  std::memcpy(pinned_index_.pinned_bytes(), jobs_.data(), block_tables);
  std::ranges::copy(tables_,
                    reinterpret_cast<uint32_t*>(pinned_index_.pinned_bytes() + block_tables));
  queue_.write(index_, 0, {pinned_index_.pinned_bytes(), filled});
  queue_.set_mark(index_mark);

  sent_jobs_.swap(jobs_);
  jobs_.clear();
  return {on_card_.handle.get(), index_.handle.get(), block_tables, sequences, sent_jobs_};
}

}  // namespace ringsum::gpu
