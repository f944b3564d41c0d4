// What each file that the inputs name proves to hold.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "source/files/inputs.hpp"
#include "source/files/scan.hpp"
#include "source/source.hpp"

namespace ringsum {

struct Candidate {
  enum class Content : uint8_t {
    frames,
    unreadable,
    unknown,       // empty, or of no known format
    other,         // sound, but not frames
    results,       // of ringsum
    needs_choice,  // of the user
  };

  Input input;
  Content content = Content::frames;
  std::vector<Scan> scans{};
  std::string problem{};   // why it gave no scans
  std::string kind{};      // "HDF5", or an image's extension
  std::string left_out{};  // why, if the user should be told
  bool used_by_master = false;

  bool is_taken() const { return !scans.empty() && left_out.empty() && !used_by_master; }
};

// Reads the files' headers. A file's faults go into its candidate.
std::vector<Candidate> read_candidates(const std::vector<Input>& inputs,
                                       const SourceOptions& options);

// Keeps rows for a file whose frames cannot be had.
Scan stand_in(const std::filesystem::path& file, Fault fault, int64_t frames, Shape shape);
inline bool is_stand_in(const Scan& scan) { return !scan.image && scan.dataset.empty(); }

// The most frequent of the frame counts of a series' files, and at least 1.
int64_t usual_frames(std::vector<int64_t> counts);

}  // namespace ringsum
