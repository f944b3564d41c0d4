// What an earlier run left in a NeXus output, and whether this run may go on from it.
#pragma once

#include <vector>

#include "output/description.hpp"
#include "output/nexus_survey.hpp"
#include "output/part_checks.hpp"

namespace ringsum::nexus {

// For the frames and rows that this run starts with.
struct EarlierRun {
  std::string difference;   // why this run may not go on from it; if so, no length need fit
  std::string mended_file;  // an input that was absent or of no use, and has changed since
  RunRecord record;
  std::vector<FrameStatus> statuses;
  std::vector<int32_t> overloads;
  std::vector<uint8_t> stored;
  PartsLayout parts;
  bool can_grow = false;  // it was laid out while frames were arriving
};

// Throws as Survey does.
EarlierRun read_earlier_run(const Survey& survey, uint64_t file_bytes,
                            const Description& description, const RowFacts& first);

// Rows that their part lacks no longer count as stored. `earlier` has no difference.
std::vector<FoundPart> drop_lost_rows(EarlierRun& earlier, const std::filesystem::path& output,
                                      const ResultLayout& layout);
// The same for --resume, with what the user should know. Throws InputError if a file is in the way.
std::vector<FoundPart> find_parts_to_resume(EarlierRun& earlier,
                                            const std::filesystem::path& output,
                                            const Description& description,
                                            std::vector<std::string>& warnings);

// Of all that the inputs say of the scans and frames. It stands in for the time of a file that
// holds other scans too. 0 while frames are still arriving.
int64_t counters_checksum(const RowFacts& facts);

}  // namespace ringsum::nexus
