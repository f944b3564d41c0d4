// An array whose last two axes are an image: a dataset, a virtual dataset or an image file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "codec/encoded_frame.hpp"
#include "codec/pooled_buffer.hpp"
#include "common/image.hpp"
#include "common/input_file.hpp"
#include "ringsum/error.hpp"
#include "source/files/pixels.hpp"

namespace ringsum {

// One place where pixels are, or were meant to be.
struct Store {
  std::filesystem::path file{};
  std::string dataset{};  // empty for an image file
  std::string pixel_type{};
  std::string codec{};
  std::string why_slow{};  // why its frames are off the fast path; empty if they are on it
  std::string refusal{};   // why it cannot be decoded at all
  Fault fault{};
  int64_t innermost_images = 1;      // the length of the third last axis, if there are four or more
  bool chunks_prove_images = false;  // an image is whole once its chunks are in the file

  std::string name() const { return file.string() + (dataset.empty() ? "" : "::" + dataset); }
};

struct Location {
  const Store* store = nullptr;
  int64_t image = 0;
  const Fault* fault = nullptr;  // if one is known without reading
};

struct Extent {
  std::shared_ptr<const InputFile> file;
  uint64_t offset = 0;
  uint64_t size = 0;
};

// One or more images that mark pixels. Thread-safe.
class MaskSet {
 public:
  static constexpr uint8_t masked = 1, overload = 2;

  virtual ~MaskSet() = default;
  // Throws InputError.
  virtual Mask read(int64_t index) const = 0;
};

// A part of one such image, and where it lies in an image.
struct MaskUse {
  const MaskSet* set = nullptr;
  int64_t index = 0;
  Rectangle part;
  int64_t y = 0, x = 0;

  bool operator==(const MaskUse&) const = default;
};

struct PixelDescription;

// Its images are numbered in row-major order. Every method is thread-safe.
class Stack {
 public:
  // Throws InputError if the sizes are past the limits.
  Stack(std::vector<int64_t> dimensions, Store store);
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;
  virtual ~Stack() = default;

  const std::vector<int64_t>& dimensions() const { return dimensions_; }
  Shape shape() const { return {dimensions_.end()[-2], dimensions_.back()}; }
  int64_t image_count() const { return images_; }
  const Store& store() const { return store_; }

  // The caller narrows the frame's format by `validity`, and applies its masks. Throws FrameError.
  virtual EncodedFrame open(int64_t image, const ValidityRules& validity) const = 0;
  // Does ahead of time what open() would have to wait for. Returns how many images from this one
  // on are then ready.
  virtual int64_t prepare(int64_t image) const { return images_ - image; }
  // Adds the stored bytes that open() will read, as far as they are known. Throws FrameError.
  virtual void list_extents(int64_t /*image*/, std::vector<Extent>& /*extents*/) const {}

  // These are for stacks that are made of others.
  virtual Location locate(int64_t image) const;
  virtual void list_stores(std::vector<const Store*>& stores) const { stores.push_back(&store_); }
  virtual void list_descriptions(std::vector<const PixelDescription*>& /*descriptions*/) const {}
  // What the files mask in this image, and the pixels that nothing covers.
  virtual void list_masks(int64_t /*image*/, std::vector<MaskUse>& /*uses*/) const {}
  virtual bool masks_vary() const { return false; }

 private:
  std::vector<int64_t> dimensions_;
  int64_t images_ = 1;
  Store store_;
};

using StackPointer = std::shared_ptr<const Stack>;

// Stands in for frames that were promised. `store` holds the fault.
StackPointer absent_stack(std::vector<int64_t> dimensions, Store store);

EncodedFrame frame_in_memory(PooledBuffer bytes, PixelType type, Encoding encoding = Encoding::raw);

}  // namespace ringsum
