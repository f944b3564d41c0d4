// The JSON that --report writes.
#pragma once

#include <filesystem>
#include <span>

#include "bench/bench.hpp"
#include "ringsum/live.hpp"
#include "ringsum/scans.hpp"
#include "ringsum/types.hpp"

namespace ringsum {

// As in the `flag_meanings` of an output.
const char* status_name(FrameStatus status);

// Throws InputError if save_report would plainly fail, or replace anything but a report.
void check_report(const std::filesystem::path& path);

std::string run_report(const Summary& summary, const Energy& energy, int exit_status,
                       std::span<const JobResult> jobs = {});
// On one line.
std::string live_report(const LiveScan& scan, int exit_status);
std::string bench_report(const BenchResult& result);

// Returns once the storage has it. Throws RunError.
void save_report(const std::filesystem::path& path, const std::string& report);

}  // namespace ringsum
