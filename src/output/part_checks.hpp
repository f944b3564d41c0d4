// What lies under the names of an output's parts. libhdf5 shows the rows of a part that is
// absent as NaN, without a word, so whoever believes the statuses asks here first.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "hdf5/node.hpp"
#include "output/parts_layout.hpp"

namespace ringsum::nexus {

struct FoundPart {
  enum class Kind {
    own,             // though it may be a copy from before some rows were written
    lost,            // absent or empty, or its own but cut short or damaged
    of_another_run,  // or another part of this one
    foreign,
  };

  std::filesystem::path file;
  Kind kind = Kind::own;
  std::string fault{};  // a clause on the file; empty if it is its own, and lacks no row
  int64_t rows_lost = 0;
};

// Up to `count` of a list's values. Throws hdf5::Error.
std::vector<int32_t> read_counts(const hdf5::Node& list, int64_t first, int64_t count);

FoundPart find_part(const std::filesystem::path& output, const PartsLayout& parts, int64_t part);

// `completeness` is what the output says of the rows from `first` on. It becomes 0 for those that
// the part should hold, and lacks.
FoundPart drop_rows_lost_by(const std::filesystem::path& output, const PartsLayout& parts,
                            int64_t part, int64_t first, std::span<int32_t> completeness);

// Why a run that goes on from the output may not write the part; empty if it may.
std::string why_not_mendable(const FoundPart& found);

// If the file is a part, the name that its output was given; otherwise nothing.
std::string output_of_part(const hdf5::Node& root);
// Throws InputError if it is one, and names its output.
void refuse_part(const hdf5::Node& root);

// Throws InputError unless `parts` may be written, in place of the `earlier` ones of that output.
// Returns those of the earlier ones that are then to be removed.
std::vector<std::filesystem::path> check_parts_replaceable(const std::filesystem::path& output,
                                                           const PartsLayout& parts,
                                                           const PartsLayout& earlier);

}  // namespace ringsum::nexus
