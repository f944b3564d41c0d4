// The JSON that --report writes.
#pragma once

#include <filesystem>

#include "common/frame_status.hpp"
#include "ringsum/observer.hpp"

namespace ringsum {

// As in the `flag_meanings` of an output.
const char* status_name(FrameStatus status);

// Throws InputError if write_report would plainly fail.
void check_report(const std::filesystem::path& path);

// Throws RunError.
void write_report(const std::filesystem::path& path, const Summary& summary, int exit_status);

}  // namespace ringsum
