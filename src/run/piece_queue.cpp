#include "run/piece_queue.hpp"

#include <iterator>

namespace ringsum {

std::optional<RowRange> PieceQueue::take(int64_t most) {
  const std::scoped_lock lock(mutex_);
  while (pieces_.held() < most) {
    const std::optional<RowRange> row = rows_.take(1);
    if (!row) break;
    const int64_t count = pieces_in(grouping_.frames_in(row->first));
    if (row->first != next_row_) ++next_piece_;
    cut_rows_[next_piece_] = row->first;
    pieces_.add({next_piece_, count});
    next_piece_ += count;
    next_row_ = row->first + 1;
    if (count > usual_pieces()) rows_.wake();  // there is work for more threads than it seemed
  }
  return pieces_.take(most);
}

void PieceQueue::put_back(RowRange pieces) {
  pieces_.put_back(pieces);
  rows_.wake();
}

std::vector<RowPiece> PieceQueue::pieces_of(RowRange taken) const {
  const std::scoped_lock lock(mutex_);
  std::vector<RowPiece> found;
  for (int64_t number = taken.first; number < taken.first + taken.count; ++number) {
    const auto [first_piece, row] = *std::prev(cut_rows_.upper_bound(number));
    const int64_t first = grouping_.first_frame(row), frames = grouping_.frames_in(row);
    const int64_t place = number - first_piece, count = pieces_in(frames);
    found.push_back(
        {row, place, count, first + frames * place / count, first + frames * (place + 1) / count});
  }
  return found;
}

void PieceQueue::forget(int64_t first_piece) {
  const std::scoped_lock lock(mutex_);
  cut_rows_.erase(first_piece);
}

}  // namespace ringsum
