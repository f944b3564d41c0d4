#include "mpi/pending_rows.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ringsum::mpi {

PendingRows::PendingRows(PartsLayout parts, int ranks)
    : parts_(std::move(parts)),
      queues_(std::max<int64_t>(1, parts_.count())),
      of_ranks_(ranks, parts_.count() > 0 ? nullptr : &queues_[0]) {}

void PendingRows::add(RowQueue& rows) {
  while (const std::optional<RowRange> range = rows.take(rows.held())) {
    if (parts_.count() == 0) {
      queues_[0].add(*range);
      continue;
    }
    const int64_t end = range->first + range->count;
    for (int64_t row = range->first; row < end; row = parts_.stripe_end(row)) {
      queues_[parts_.part_of(row)].add({row, std::min(end, parts_.stripe_end(row)) - row});
    }
    rows_not_dealt_ += range->count;
  }
  // Before any rank asks, or a quick one would take a second part while another had none.
  for (int rank = 0; rank < std::ssize(of_ranks_); ++rank) deal_part(rank);
}

void PendingRows::deal_part(int rank) {
  if (rows_not_dealt_ == 0) return;
  while (queues_[next_part_].held() == 0) ++next_part_;
  of_ranks_[rank] = &queues_[next_part_++];
  rows_not_dealt_ -= of_ranks_[rank]->held();
}

Grant PendingRows::grant(int rank, const Request& request, double share) {
  if (of_ranks_[rank] == nullptr) return {};
  const auto share_of = [&](int64_t rows) {
    return static_cast<int64_t>(std::ceil(share * double(rows)));
  };
  const bool is_shared = parts_.count() == 0;
  // No rank holds more than its share of what is left, so grants shrink towards the end.
  const int64_t own = of_ranks_[rank]->held();
  const int64_t fair =
      is_shared ? share_of(own + request.held) : own + share_of(rows_not_dealt_ + request.held);
  int64_t wanted = std::min(request.rows_wanted, fair) - request.held;
  if (own == 0 && wanted > 0) deal_part(rank);

  RowQueue& queue = *of_ranks_[rank];
  Grant grant;
  while (wanted > 0) {
    const std::optional<RowRange> rows = queue.take(wanted);
    if (!rows) break;
    grant.rows.push_back(*rows);
    wanted -= rows->count;
  }
  grant.expected = is_shared ? share_of(queue.held()) : queue.held() + share_of(rows_not_dealt_);
  return grant;
}

}  // namespace ringsum::mpi
