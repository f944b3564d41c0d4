// A contiguous list in an HDF5 file, written and lengthened without libhdf5.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "output/growing_hdf5.hpp"

namespace ringsum {

// Throws RunError, also for a dataset of another kind.
class ColumnStore {
 public:
  // A text of variable length is stored as a reference to the file's heap.
  static constexpr int64_t text_bytes = 16;

  // Gives the dataset its space, a hole in the file, if libhdf5 has not.
  ColumnStore(GrowingHdf5& file, uint64_t object_header, int64_t element_bytes);

  int64_t capacity() const { return capacity_; }

  // Thread-safe. Readers see only what lies within the length.
  void write(int64_t first, Bytes values) const;
  void read(int64_t first, std::span<std::byte> values) const {
    file_.file().read(address_ + first * element_bytes_, values);
  }

  // These belong to one thread. Texts within the length stay as they are.
  void write_texts(int64_t first, std::span<const std::string> texts) const;
  int64_t length() const { return length_.get(); }
  void set_length(int64_t length);

 private:
  GrowingHdf5& file_;
  DatasetLength length_;
  int64_t element_bytes_;
  uint64_t size_at_ = 0;
  uint64_t address_ = 0;
  int64_t capacity_ = 0;
};

// By their paths.
using ColumnStores = std::map<std::string, ColumnStore, std::less<>>;

}  // namespace ringsum
