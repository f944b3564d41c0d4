// Patterns as text, a file for each row, with the record of the run in NAME.EXT.json beside them.
#pragma once

#include "output/sink.hpp"

namespace ringsum {

// A file for each of a job's first rows, and then the record, unless other runs may share that.
std::vector<std::filesystem::path> text_files(const std::filesystem::path& path,
                                              const Description& description,
                                              const RowFacts& facts);
// The same, as the record of an earlier run lists them.
std::vector<std::filesystem::path> earlier_text_files(const std::filesystem::path& path);

std::unique_ptr<Sink> open_text_sink(const std::filesystem::path& path, Description description,
                                     const RowFacts& first, IfPresent if_present);

}  // namespace ringsum
