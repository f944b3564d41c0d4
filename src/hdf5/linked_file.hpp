// Where to find a file that an HDF5 file names: by a link, as a virtual source or as raw storage.
#pragma once

#include <filesystem>
#include <string>

namespace ringsum::hdf5 {

struct LinkedFile {
  std::filesystem::path path;  // if it is nowhere, the likeliest place
  std::string absence{};       // empty if it is there
};

// Looks where libhdf5 does, with `prefix_variable` the environment variable that lists further
// folders, but takes no file that may be another run's.
LinkedFile find_linked_file(const std::filesystem::path& referrer,
                            const std::filesystem::path& name, const char* prefix_variable);

}  // namespace ringsum::hdf5
