// Hands batches of rows to whichever worker is free, and their results to the sink.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/engine.hpp"
#include "output/sink.hpp"
#include "pipeline/job.hpp"
#include "ringsum/observer.hpp"

namespace ringsum {

struct Crew {
  std::vector<std::shared_ptr<Engine>> engines;
  int threads = 1;  // between them all
  // Takes over when every engine is lost.
  std::function<std::unique_ptr<Engine>()> open_spare;
};

struct RowShape {
  int64_t bins = 0;
  bool has_errors = false;
};

// Does the rows that the sink lacks, holding one batch for each worker and nothing more. A failure
// that ends the run is returned in Summary::error. The times are left for the caller to fill.
Summary dispatch(const Job& job, RowShape row, Crew crew, Sink& sink, const Observer& observer);

}  // namespace ringsum
