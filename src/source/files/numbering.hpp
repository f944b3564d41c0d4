// What the files' numbers say: which files are lost, and where one acquisition ends.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "source/files/scan.hpp"
#include "source/source.hpp"

namespace ringsum {

// Puts in a stand-in for each file that a count lacks. `named` are the files that were given one by
// one. Returns why the series is refused, if too many are lacking.
std::string keep_rows_of_lost_files(std::vector<Scan>& scans, const std::set<std::string>& named);

// Replaces the odd file of another shape, in a numbered series, with a stand-in.
void flag_odd_shapes(std::vector<Scan>& scans);

// A Bliss scan, such as /2.1, a file with motor positions of its own, or a master file.
bool is_whole_acquisition(const Scan& scan);

std::vector<ScanSpan> find_scan_spans(const std::vector<Scan>& scans);

}  // namespace ringsum
