#include "live/metered_sink.hpp"

#include <algorithm>
#include <cmath>

namespace ringsum {

void LatencyHistogram::add(double seconds) {
  const double bin =
      std::ceil(std::log2(std::max(1.0, seconds / least_seconds)) * bins_per_doubling);
  ++counts_[std::min(static_cast<size_t>(bin), counts_.size() - 1)];
  for (double known = longest_; known < seconds;) {
    if (longest_.compare_exchange_weak(known, seconds)) break;
  }
}

Latency LatencyHistogram::summary() const {
  Latency latency = {.longest = longest_};
  for (const std::atomic<int64_t>& count : counts_) latency.rows += count;
  const auto quantile = [&](double share) {
    int bin = 0;
    for (int64_t below = counts_[0]; below < share * latency.rows;) below += counts_[++bin];
    return std::min(latency.longest, least_seconds * std::exp2(double(bin) / bins_per_doubling));
  };
  latency.median = quantile(0.5);
  latency.percentile_99 = quantile(0.99);
  return latency;
}

MeteredSink::MeteredSink(Sink& output, const Job& job, const FedScan& scan, LiveCounters& counters)
    : output_(output), job_(job), scan_(scan), counters_(counters) {
  const std::vector<bool> done = output.rows_done();
  for (int64_t row = 0; row < std::ssize(done); ++row) {
    if (!done[row]) counters.frames_waiting += job.grouping.frames_in(row);
  }
}

void MeteredSink::grow(const RowFacts& facts) try {
  output_.grow(facts);
  counters_.frames_waiting += facts.end.frame - facts.first.frame;
} catch (...) {
  has_failed_ = true;
  throw;
}

void MeteredSink::write(const Rows& rows) try {
  output_.write(rows);
  const FedScan::Clock::time_point now = FedScan::Clock::now();
  for (int64_t row = rows.first; scan_.arrival && row < rows.first + rows.count; ++row) {
    const auto arrival = scan_.arrival(job_.number(job_.grouping.first_frame(row + 1) - 1));
    if (arrival) latencies_.add(std::chrono::duration<double>(now - *arrival).count());
  }
  const int64_t frames = std::ssize(rows.statuses);
  counters_.frames_lost += frames - std::ranges::count(rows.statuses, FrameStatus::integrated);
  counters_.frames_done += frames;
  counters_.frames_waiting -= frames;
} catch (...) {
  has_failed_ = true;
  throw;
}

}  // namespace ringsum
