// The rows that rank 0 has yet to grant, and which of them a rank may have.
#pragma once

#include <deque>
#include <vector>

#include "mpi/messages.hpp"

namespace ringsum::mpi {

// Any rank may have any row of an output that is one file. The rows of a part all go to one rank,
// which takes its next part when they run out.
class PendingRows {
 public:
  PendingRows(PartsLayout parts, int ranks);

  // Once, before any grant. It empties `rows`.
  void add(RowQueue& rows);
  // `share` is the rank's, of the speed of all.
  Grant grant(int rank, const Request& request, double share);

 private:
  void deal_part(int rank);

  PartsLayout parts_;
  std::deque<RowQueue> queues_;      // one for each part, or one in all
  std::vector<RowQueue*> of_ranks_;  // null for a rank without a part
  size_t next_part_ = 0;
  int64_t rows_not_dealt_ = 0;
};

}  // namespace ringsum::mpi
