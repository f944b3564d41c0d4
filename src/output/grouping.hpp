// How frames, counted from 0 among those that a job takes, fall into rows.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>

namespace ringsum {

// It holds whole rows only. One thread may add rows while others read, and copies see them too.
class Grouping {
 public:
  // Rows of one length, which take no memory. The last may be shorter.
  static Grouping even(int64_t frames_per_row, int64_t frames = 0);
  // Rows of any length, whose ends are listed.
  static Grouping uneven(int64_t most_rows);

  int64_t frames() const { return state_->frames; }
  int64_t rows() const { return state_->rows; }
  // `row` may be rows().
  int64_t first_frame(int64_t row) const {
    return state_->starts ? state_->starts[row] : std::min(frames(), row * longest_row());
  }
  int64_t frames_in(int64_t row) const { return first_frame(row + 1) - first_frame(row); }
  int64_t row_of(int64_t frame) const {
    const int64_t* starts = state_->starts.get();
    if (starts == nullptr) return frame / longest_row();
    return std::upper_bound(starts, starts + rows(), frame) - starts - 1;
  }
  // In frames, so far. For even rows it is their length, even if the only one is shorter.
  int64_t longest_row() const { return state_->longest_row; }
  bool is_even() const { return !state_->starts; }
  // Whether the output has the layout of a sum, whatever its rows turn out to hold.
  bool sums_frames() const { return !is_even() || longest_row() > 1; }

  // Adds even rows up to this frame, or one uneven row.
  void extend_to(int64_t end_frame);

 private:
  struct State {
    std::atomic<int64_t> frames = 0;
    std::atomic<int64_t> rows = 0;
    std::atomic<int64_t> longest_row = 1;
    std::unique_ptr<int64_t[]> starts;  // of each row and the next; null for even rows
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

inline Grouping Grouping::even(int64_t frames_per_row, int64_t frames) {
  Grouping grouping;
  grouping.state_->longest_row = frames_per_row;
  grouping.extend_to(frames);
  return grouping;
}

inline Grouping Grouping::uneven(int64_t most_rows) {
  Grouping grouping;
  grouping.state_->starts = std::make_unique_for_overwrite<int64_t[]>(most_rows + 1);
  grouping.state_->starts[0] = 0;
  return grouping;
}

inline void Grouping::extend_to(int64_t end_frame) {
  if (state_->starts) {
    state_->starts[rows() + 1] = end_frame;
    state_->longest_row = std::max(longest_row(), end_frame - frames());
  }
  state_->frames = end_frame;
  state_->rows = state_->starts ? rows() + 1 : (end_frame + longest_row() - 1) / longest_row();
}

}  // namespace ringsum
