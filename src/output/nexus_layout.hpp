// The tree of a NeXus output. docs/output.md describes it.
#pragma once

#include "hdf5/handle.hpp"
#include "output/description.hpp"

namespace ringsum::nexus {

constexpr const char* format_version_path = "/entry/reduction/format_version";
constexpr const char* fingerprint_path = "/entry/reduction/resume/fingerprint";
constexpr const char* counters_path = "/entry/reduction/resume/counters";
constexpr const char* finished_path = "/entry/live/finished";

// The whole file, in memory, with no frame done. The chunked datasets have no index yet, and all
// datasets have the most rows. Needs hdf5::Lock. Throws hdf5::Error, and InputError for what a file
// cannot hold.
hdf5::Handle skeleton(const Description& description, const RowFacts& first);

// A file in memory with nothing in it, in the format that GrowingHdf5 takes. Those that are
// open at once differ in their `name`.
hdf5::Handle empty_skeleton(const std::string& name);

}  // namespace ringsum::nexus
