// A caller's memory on a CUDA card. Each function leaves the calling thread's current card as it
// was, and throws DeviceError.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "codec/encoded_frame.hpp"
#include "ringsum/frames.hpp"

namespace ringsum::gpu {

// A caller's frame on a card. An engine on that card has it put into a buffer of its own, row-major
// and in a type that it takes. Others `read` it.
class PackableBytes : public FrameBytes {
 public:
  virtual int cuda_index() const = 0;  // -1 for a compressed frame, which has to be read
  // Queues work on a cudaStream_t of that card that fills size() bytes at `to`, which is aligned to
  // the pixels. This object must last until that work has ended.
  virtual void pack(void* to, void* stream) const = 0;
};

// One image. Its address and strides are multiples of `width`.
struct CardPixels {
  int card = 0;
  const std::byte* first = nullptr;
  Shape shape;
  Strides strides;
  int64_t width = 1;  // bytes in a pixel: 1, 2, 4 or 8

  size_t bytes() const { return size_t(shape.pixels() * width); }
  bool is_packed() const {
    return (shape.columns == 1 || strides.column == width) &&
           (shape.rows == 1 || strides.row == shape.columns * width);
  }
};

// How pixels of a WideType become float32, as frame_of_samples has it.
struct Narrowing {
  WideType type = WideType::none;  // `none` keeps their bytes
  bool judges = false;             // by these two, giving NaN and infinity: see PixelFormat::judged
  PixelFormat format{};
  PixelRules rules{};
};

bool is_built_with_cuda();

struct Whereabouts {
  std::optional<int>
      card;                // that has it, or for which it was pinned; none if CUDA does not know it
  bool is_pinned = false;  // and so on the host. Managed memory counts as the card's.
};

Whereabouts locate(const void* address);

void wait_for_stream(Card card);
void wait_for_all_streams(int card);

std::shared_ptr<void> allocate_on_card(int card, size_t bytes);

// Row-major and without gaps, to the host or to a card. It returns when they are there.
void copy_pixels(const CardPixels& pixels, void* to);
// The same to their own card, but only queued on a cudaStream_t.
void queue_pixels(const CardPixels& pixels, const Narrowing& narrowing, void* to, void* stream);

// From the host. Pitches are the bytes from one row to the next, and at least `row_bytes`.
void copy_rows_to_card(int card, void* to, size_t to_pitch, const void* from, size_t from_pitch,
                       size_t row_bytes, size_t rows);

// When it ends, the thread has the CUDA context that it had before, or none. It starts no driver,
// and throws nothing.
class KeptContext {
 public:
  KeptContext() : context_(current()) {}
  KeptContext(const KeptContext&) = delete;
  KeptContext& operator=(const KeptContext&) = delete;
  ~KeptContext() {
    if (current() != context_) make_current(context_);
  }

 private:
  static void* current();
  static void make_current(void* context);

  void* context_;
};

}  // namespace ringsum::gpu
