// What an earlier run left in a NeXus output, and whether this run may go on from it.
#pragma once

#include <vector>

#include "output/description.hpp"
#include "output/nexus_survey.hpp"

namespace ringsum::nexus {

// For the frames and rows that this run starts with.
struct EarlierRun {
  std::vector<FrameStatus> statuses;
  std::vector<int32_t> overloads;
  std::vector<uint8_t> stored;
  bool can_grow = false;  // it was laid out while frames were arriving
};

// Throws InputError, naming the first difference; or as Survey does.
EarlierRun check_earlier_run(const Survey& survey, const File& file, const Description& description,
                             const RowFacts& first);

}  // namespace ringsum::nexus
