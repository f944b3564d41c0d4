// One image as a TIFF or NumPy file, which gets its name only once it is whole.
#pragma once

#include <filesystem>
#include <optional>

#include "output/file.hpp"
#include "ringsum/types.hpp"

namespace ringsum {

class ImageOutput {
 public:
  // Takes the output's lock, and writes nothing yet. Throws InputError.
  ImageOutput(std::filesystem::path path, bool overwrite);

  // A TIFF holds float32, which every viewer reads, and a .npy file float64. Both throw RunError.
  void write(const Image<double>& image) const;
  void write(const Mask& mask) const;

 private:
  template <class T>
  void write_pixels(Shape shape, const std::vector<T>& values) const;

  std::filesystem::path path_;
  bool overwrite_;
  bool is_tiff_;
  std::optional<OutputLock> lock_;
};

}  // namespace ringsum
