// Runs one job on a crew: threads take batches of rows to the devices, and the results to the sink.
#pragma once

#include "output/sink.hpp"
#include "ringsum/observer.hpp"
#include "run/job.hpp"
#include "schedule/crew.hpp"
#include "schedule/row_queue.hpp"

namespace ringsum {

// Does the rows in `pending`, holding one batch for each thread and nothing more, and counts them
// into `summary`. A failure that ends the job goes into Summary::error.
void dispatch(const Job& job, RowShape row, Crew& crew, RowQueue& pending, Sink& sink,
              const Observer& observer, Summary& summary);

}  // namespace ringsum
