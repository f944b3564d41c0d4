// A NeXus output that is valid at every instant, with true statuses.
#pragma once

#include "output/destination.hpp"
#include "output/file.hpp"
#include "output/sink.hpp"

namespace ringsum {

// Throws InputError or RunError, having left any earlier file as it was.
std::unique_ptr<Sink> create_nexus_sink(OutputLock lock, const std::filesystem::path& path,
                                        Description description, const RowFacts& first,
                                        bool replace);

// `file` is an output of ringsum. Throws InputError if it is not this run's.
std::unique_ptr<Sink> resume_nexus_sink(OutputLock lock, File file, Description description,
                                        const RowFacts& first);

}  // namespace ringsum
