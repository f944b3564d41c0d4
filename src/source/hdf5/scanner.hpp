// Reads an HDF5 input: its frames, and what the file says about them.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "source/hdf5/opener.hpp"
#include "source/scan.hpp"
#include "source/source.hpp"

namespace ringsum::hdf5 {

class Scanner {
 public:
  explicit Scanner(const SourceOptions& options) : options_(options) {}

  // `path` is empty, a dataset, a group to look in, or a pattern. Throws InputError.
  std::vector<Scan> scan(const std::filesystem::path& file, const std::string& path);

 private:
  std::string locate_frames(const Node& root);
  Scan scan_at(const Node& root, const std::string& path);

  const SourceOptions& options_;
  Opener opener_;
  // The next file of a series has its frames where the last one had, so it need not be searched.
  std::string last_series_;
  std::string last_path_;
};

}  // namespace ringsum::hdf5
