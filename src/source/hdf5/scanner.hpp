// Reads an HDF5 input: its frames, and what the file says about them.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "source/files/scan.hpp"
#include "source/hdf5/opener.hpp"
#include "source/source.hpp"

namespace ringsum::hdf5 {

class Scanner {
 public:
  explicit Scanner(const SourceOptions& options) : opener_(options) {}

  // `path` is empty, a dataset, a group to look in, or a pattern. Throws InputError.
  std::vector<Scan> scan(const std::filesystem::path& file, const std::string& path);

  // The same in a file that is open, for a dataset or a group.
  Scan scan_below(const Node& root, const std::string& path);

  // For frames that someone else reads from `name`, which is file.h5::/path. `stand_in` makes their
  // stack, given the dataset's dimensions.
  Scan scan_elsewhere(const std::string& name,
                      const std::function<StackPointer(const std::vector<int64_t>&)>& stand_in);

 private:
  std::string locate_frames(const Node& root);
  std::vector<Scan> scan_matches(const Node& root, const std::string& pattern);
  Scan scan_at(const Node& root, const std::string& path);

  Opener opener_;
  // The next file of a series has its frames where the last one had, so it need not be searched.
  std::string last_series_;
  std::string last_path_;
  Node last_master_;  // kept open, or its list of links would be read anew for each data file
};

// Keeps rows, with the motors of their entry, for frames that should be at `path`. `store` holds
// the fault.
Scan absent_scan(const Node& root, const std::string& path, const Store& store, int64_t frames,
                 Shape shape);

// Whether the dataset, or what its file says of it, needs a filter or a libhdf5 that we lack, and
// nothing else is amiss. h5py would not notice a source that is lost.
bool needs_other_reader(const std::string& file, const std::string& path);

}  // namespace ringsum::hdf5
