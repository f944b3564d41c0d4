// Cuts the rows of a queue into pieces, as threads come to need them. Thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "output/grouping.hpp"
#include "schedule/row_queue.hpp"

namespace ringsum {

struct RowPiece {
  int64_t row = 0;
  int64_t place = 0;   // among the row's pieces
  int64_t pieces = 0;  // of the row
  int64_t first_frame = 0;
  int64_t end_frame = 0;
};

// A row's pieces are about equally long, and depend on nothing but its length. The scheduler knows
// them by numbers that are consecutive only where their frames are.
class PieceQueue final : public WorkQueue {
 public:
  // Both outlive it.
  PieceQueue(RowQueue& rows, const Grouping& grouping, int64_t longest_piece)
      : rows_(rows), grouping_(grouping), longest_piece_(longest_piece) {}

  int64_t pieces_in(int64_t frames) const { return (frames - 1) / longest_piece_ + 1; }
  int64_t mean_row_length() const { return grouping_.frames() / grouping_.rows(); }

  // Of a range that `take` gave, unless it stands for a whole row.
  std::vector<RowPiece> pieces_of(RowRange taken) const;
  // No piece of the row that starts with this number will be asked about again.
  void forget(int64_t first_piece);

  // Queues a row to be done again in one piece, before all others.
  void add_whole_row(int64_t row) { put_back({-1 - row, 1}); }
  static std::optional<int64_t> whole_row(RowRange taken) {
    return taken.first < 0 ? std::optional(-1 - taken.first) : std::nullopt;
  }

  std::optional<RowRange> take(int64_t most) override;
  void put_back(RowRange pieces) override;
  // Rows that are not cut yet count as rows of the mean length.
  int64_t held() const override { return pieces_.held() + rows_.held() * usual_pieces(); }
  int64_t left() const override { return pieces_.held() + rows_.left() * usual_pieces(); }
  void wait(double seconds) override { rows_.wait(seconds); }
  void wake() override { rows_.wake(); }

 private:
  int64_t usual_pieces() const { return pieces_in(mean_row_length()); }

  RowQueue& rows_;
  const Grouping& grouping_;
  const int64_t longest_piece_;
  RowQueue pieces_;

  mutable std::mutex mutex_;             // guards what follows
  std::map<int64_t, int64_t> cut_rows_;  // by the number of their first piece
  int64_t next_piece_ = 0;
  int64_t next_row_ = 0;
};

}  // namespace ringsum
