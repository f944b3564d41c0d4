// Exports that are HDF5 files. Each function returns the file's bytes, and throws InputError.
#pragma once

#include <string>

#include "export/patterns.hpp"

namespace ringsum {

// For what the two below would refuse.
void check_nexus_export(const Patterns& patterns, bool is_cansas);

// Laid out as a result is, with a frame for each row. Rows without values are NaN.
std::string nexus_bytes(Patterns& patterns, const ExportOptions& options);

// An entry for each pattern that has values.
std::string cansas_bytes(Patterns& patterns, const ExportOptions& options);

}  // namespace ringsum
