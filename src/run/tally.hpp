// Counts what became of a job's frames, in a Summary.
#pragma once

#include "output/sink.hpp"
#include "ringsum/observer.hpp"
#include "run/job.hpp"
#include "schedule/row_queue.hpp"

namespace ringsum {

// Counts the rows that the sink has from earlier runs, and queues the others.
Summary begin_summary(const Job& job, const Sink& sink, RowQueue& pending);

void count_rows(const Job& job, const Rows& written, Summary& summary);

// Adds the frames, rows and failures that were counted apart.
void add_counts(const Summary& part, Summary& summary);

// Batches end in any order: this sorts the failures, and joins those that carry each other on.
void merge_failures(const Job& job, Summary& summary);

Progress progress_of(const Summary& summary);

}  // namespace ringsum
