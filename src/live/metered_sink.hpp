// Counts and times the rows of a live scan on their way to its output.
#pragma once

#include <array>
#include <atomic>

#include "output/sink.hpp"
#include "ringsum/live.hpp"
#include "run/job.hpp"
#include "source/scan_feed.hpp"

namespace ringsum {

// Of all scans so far.
struct LiveCounters {
  std::atomic<int64_t> frames_done = 0;
  std::atomic<int64_t> frames_lost = 0;
  std::atomic<int64_t> frames_waiting = 0;  // in whole rows
};

// In constant memory. Thread-safe.
class LatencyHistogram {
 public:
  void add(double seconds);
  Latency summary() const;

 private:
  static constexpr double least_seconds = 1e-5;
  static constexpr int bins_per_doubling = 16;

  std::array<std::atomic<int64_t>, 32 * bins_per_doubling> counts_{};
  std::atomic<double> longest_ = 0;
};

class MeteredSink final : public Sink {
 public:
  // All of them outlive it.
  MeteredSink(Sink& output, const Job& job, const FedScan& scan, LiveCounters& counters);
  ~MeteredSink() override { counters_.frames_waiting = 0; }

  std::vector<bool> rows_done() const override { return output_.rows_done(); }
  std::vector<bool> wanted_chunks() const override { return output_.wanted_chunks(); }
  void grow(const RowFacts& facts) override;
  void write(const Rows& rows) override;
  void close() override { output_.close(); }
  int64_t overloads() const override { return output_.overloads(); }

  Latency latency() const { return latencies_.summary(); }
  // Whether the output refused anything, so that the next scan's would too.
  bool has_failed() const { return has_failed_; }

 private:
  Sink& output_;
  const Job& job_;
  const FedScan& scan_;
  LiveCounters& counters_;
  LatencyHistogram latencies_;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace ringsum
