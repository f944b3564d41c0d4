// Synthetic stacks for demonstrations and benchmarks.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ringsum {

struct SynthOptions {
  std::filesystem::path folder;     // made if absent
  std::string workload = "powder";  // "ramp", "powder" or "sparse"
  int64_t frames = 64;              // in each file
  int64_t files = 1;
  uint64_t seed = 0;
  int threads = 0;  // 0 for the cores allowed
  bool overwrite = false;
};

struct SyntheticStack {
  std::vector<std::filesystem::path> files;  // NAME.h5, or NAME_000001.h5 and so on
  std::filesystem::path poni;
  int64_t chunk_bytes = 0;  // of all the frames, compressed
};

// A frame depends only on the workload, the seed and its number in the whole series. Throws
// InputError before writing anything, or RunError.
SyntheticStack write_synthetic_stack(const SynthOptions& options);

}  // namespace ringsum
