#include "schedule/row_queue.hpp"

#include <algorithm>

namespace ringsum {

void RowQueue::add(RowRange rows) {
  const std::scoped_lock lock(mutex_);
  if (!ranges_.empty() && ranges_.back().first + ranges_.back().count == rows.first) {
    ranges_.back().count += rows.count;
  } else {
    ranges_.push_back(rows);
  }
  held_ += rows.count;
  announce();
}

void RowQueue::put_back(RowRange rows) {
  const std::scoped_lock lock(mutex_);
  ranges_.push_front(rows);
  held_ += rows.count;
  announce();
}

void RowQueue::expect(int64_t rows) {
  const std::scoped_lock lock(mutex_);
  expected_ = rows;
  announce();
}

std::optional<RowRange> RowQueue::take(int64_t most) {
  const std::scoped_lock lock(mutex_);
  if (ranges_.empty()) return std::nullopt;
  RowRange& front = ranges_.front();
  const RowRange taken = {front.first, std::min(most, front.count)};
  front = {front.first + taken.count, front.count - taken.count};
  if (front.count == 0) ranges_.pop_front();
  held_ -= taken.count;
  return taken;
}

int64_t RowQueue::held_from(int64_t row) const {
  const std::scoped_lock lock(mutex_);
  int64_t end = row;
  for (const RowRange& range : ranges_) {
    if (range.first > end) break;
    end = std::max(end, range.first + range.count);
  }
  return end - row;
}

int64_t RowQueue::held() const {
  const std::scoped_lock lock(mutex_);
  return held_;
}

int64_t RowQueue::left() const {
  const std::scoped_lock lock(mutex_);
  return held_ + expected_;
}

void RowQueue::announce() {
  has_changed_ = true;
  changed_.notify_one();
}

void RowQueue::wake() {
  const std::scoped_lock lock(mutex_);
  announce();
}

void RowQueue::wait(double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double>(seconds), [&] { return has_changed_; });
  has_changed_ = false;
}

}  // namespace ringsum
