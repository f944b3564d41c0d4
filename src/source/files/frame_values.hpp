// Motors, counters and monitors: numbers that go with each frame of the series.
#pragma once

#include <string>
#include <vector>

#include "source/files/scan.hpp"
#include "source/source.hpp"

namespace ringsum {

// As Source::monitor and Source::motors_and_counters.
FrameValues read_monitor(const std::vector<Scan>& scans, const std::string& path, Trust trust);
std::vector<FrameValues> read_all_values(const std::vector<Scan>& scans,
                                         const std::vector<ScanSpan>& spans);

}  // namespace ringsum
