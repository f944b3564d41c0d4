#include "source/images/tiff_handle.hpp"

#include <cstdio>

namespace ringsum::images {
namespace {

int keep_error(TIFF*, void* error, const char*, const char* format, va_list arguments) {
  auto& kept = *static_cast<std::string*>(error);
  char text[200];
  if (kept.empty() && std::vsnprintf(text, sizeof text, format, arguments) > 0) kept = text;
  return 1;
}

// Detectors write private tags, and libtiff warns of each.
int ignore_warning(TIFF*, void*, const char*, const char*, va_list) { return 1; }

}  // namespace

TiffHandle::TiffHandle(const Content& content, uint64_t directory) : content_(content) {
  // No exception may pass through libtiff, so a packed file is unpacked, or fails, here.
  content.size();
  // TIFFSetSubDirectory walks every directory, so libtiff is told that this one is the first.
  if (directory != 0) {
    header_ = content.text(0, 16);
    header_.resize(16);
    const bool big_endian = header_[0] == 'M';
    const size_t width = number_at<uint16_t>(header_, 2, big_endian) == 43 ? 8 : 4;
    header_.resize(2 * width);
    for (size_t i = 0; i < width; ++i) {
      header_[width + (big_endian ? width - 1 - i : i)] = static_cast<char>(directory >> 8 * i);
    }
  }
  const auto read = [](thandle_t handle, void* out, tmsize_t size) -> tmsize_t {
    auto& self = *static_cast<TiffHandle*>(handle);
    try {
      const size_t count =
          self.content_.read_some(self.position_, {static_cast<uint8_t*>(out), size_t(size)});
      self.redirect({static_cast<uint8_t*>(out), count});
      self.position_ += count;
      if (count < size_t(size) && self.error_.empty()) self.error_ = "the file is cut short";
      return count;
    } catch (const std::exception& error) {
      self.error_ = error.what();
      return 0;
    }
  };
  const auto seek = [](thandle_t handle, toff_t offset, int whence) -> toff_t {
    auto& self = *static_cast<TiffHandle*>(handle);
    if (whence == SEEK_CUR) offset += self.position_;
    if (whence == SEEK_END) offset += self.content_.size();
    return self.position_ = offset;
  };
  const auto size = [](thandle_t handle) -> toff_t {
    return static_cast<TiffHandle*>(handle)->content_.size();
  };
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto close = [](thandle_t) { return 0; };

  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_error, &error_);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), ignore_warning, nullptr);
  // No single table or strip is much larger than the file, whatever its header claims.
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), 8 * content.size() + (size_t{1} << 28));
  // m: no mapping. c: strips stay as the file has them.
  tiff_.reset(TIFFClientOpenExt("TIFF", "rmc", this, read, write, seek, close, size, nullptr,
                                nullptr, options.get()));
  if (!tiff_) fail_in("header");
}

// `bytes` were just read from position_.
void TiffHandle::redirect(std::span<uint8_t> bytes) const {
  if (position_ >= header_.size()) return;
  header_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), position_);
}

std::string TiffHandle::text(uint32_t tag) const {
  const TIFFField* known = TIFFFindField(get(), tag, TIFF_ANY);
  if (!known || TIFFFieldDataType(known) != TIFF_ASCII) return "";
  const char* text = nullptr;
  if (!TIFFFieldPassCount(known)) return TIFFGetField(get(), tag, &text) && text ? text : "";
  uint32_t length = 0;
  const bool found =
      TIFFFieldReadCount(known) == TIFF_VARIABLE2 && TIFFGetField(get(), tag, &length, &text);
  return found && text ? std::string(text, length) : "";
}

bool TiffHandle::next_directory() {
  if (TIFFLastDirectory(get())) return false;
  error_.clear();
  if (!TIFFReadDirectory(get())) fail_in("page");
  return true;
}

void TiffHandle::read_piece(uint32_t number, std::span<uint8_t> out) {
  error_.clear();
  if (TIFFGetStrileOffset(get(), number) == 0) fail("part of the TIFF's pixels was never written");
  const auto read = TIFFIsTiled(get()) ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  if (read(get(), number, out.data(), out.size()) != std::ssize(out)) fail_in("pixels");
}

void TiffHandle::fail_in(std::string_view part) const {
  fail("cannot read the TIFF's {}: {}", part, error_.empty() ? "the file is damaged" : error_);
}

}  // namespace ringsum::images
