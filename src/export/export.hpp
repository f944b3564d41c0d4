// `ringsum export`, for all front ends.
#pragma once

#include "export/result_rows.hpp"
#include "ringsum/export.hpp"

namespace ringsum {

// As export_results, but `in_memory`, if given, stands for the results.
ExportSummary write_exports(const ExportOptions& options, const Observer& observer,
                            const ResultRows* in_memory = nullptr);

}  // namespace ringsum
