// Asks libhdf5 what a file holds, and where.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hdf5/handle.hpp"
#include "output/parts_layout.hpp"
#include "output/row_store.hpp"

namespace ringsum::nexus {

// What the output held when it was laid out, as Survey::contents gives it.
constexpr const char* contents_path = "/entry/reduction/resume/contents";

// Holds hdf5::Lock. Failures throw hdf5::Error, or RunError for a layout that is not ringsum's.
class Survey {
 public:
  explicit Survey(const std::filesystem::path& path) : file_(hdf5::open_read_only(path)) {}
  explicit Survey(hdf5::Handle file) : file_(std::move(file)) {}

  bool has(const std::string& path) const;
  bool is_result() const;
  PartsLayout parts() const;
  // The paths of its groups and datasets, a line each. Soft links are left out.
  std::string contents() const;
  // The path of something that ringsum did not write, or nothing.
  std::string first_addition() const;

  std::vector<std::string> texts(const char* path) const { return hdf5::read_strings(open(path)); }

  // Refuses more than `most` values.
  template <class T>
  std::vector<T> numbers(const char* path, hid_t type, size_t most) const {
    const hdf5::Handle dataset = open(path);
    const size_t count = H5Sget_simple_extent_npoints(hdf5::Handle(H5Dget_space(dataset), path));
    if (count > most) reject_foreign_layout();
    std::vector<T> values(count);
    hdf5::check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), path);
    return values;
  }

  // Both check that the dataset is as expected.
  uint64_t object_header(const std::string& path, size_t element_bytes) const;
  uint64_t object_header(const RowLayout& layout) const;

  // The bytes of a file that is in memory.
  std::vector<std::byte> image() const;

 private:
  hdf5::Handle open(const std::string& path) const;

  hdf5::Lock lock_;
  hdf5::Handle file_;
};

}  // namespace ringsum::nexus
