// libtiff reading from a Content, silently: its errors become FrameError.
#pragma once

#include <tiffio.h>

#include <memory>
#include <span>
#include <string>

#include "source/images/content.hpp"

namespace ringsum::images {

// For one thread at a time.
class TiffHandle {
 public:
  // Starts at the directory that lies at the given offset, or at the first.
  explicit TiffHandle(const Content& content, uint64_t directory = 0);
  TiffHandle(const TiffHandle&) = delete;
  TiffHandle& operator=(const TiffHandle&) = delete;

  TIFF* get() const { return tiff_.get(); }

  // T is the type that libtiff documents for the tag. Zero if it has neither value nor default.
  template <class T>
  T field(uint32_t tag) const {
    T value{};
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }
  // Empty if the tag is absent or is no text. It need not be one that libtiff knows.
  std::string text(uint32_t tag) const;

  // False after the last.
  bool next_directory();
  // Decodes a whole strip or tile.
  void read_piece(uint32_t number, std::span<uint8_t> out);

 private:
  [[noreturn]] void fail_in(std::string_view part) const;

  void redirect(std::span<uint8_t> bytes) const;

  const Content& content_;
  std::string header_;  // as libtiff is to see it; empty for the file's own
  uint64_t position_ = 0;
  std::string error_;  // the first since it was cleared
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace ringsum::images
