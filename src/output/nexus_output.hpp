// Whether a NeXus output is created, resumed or replaced, given what has its name.
#pragma once

#include "output/sink.hpp"

namespace ringsum {

// Of any release. The user may have added to it.
bool is_nexus_output(const std::filesystem::path& path);

std::unique_ptr<Sink> open_nexus_sink(const std::filesystem::path& path, Description description,
                                      const RowFacts& first, IfPresent if_present);

// As earlier_output_files.
std::vector<std::filesystem::path> earlier_nexus_files(const std::filesystem::path& path);

}  // namespace ringsum
