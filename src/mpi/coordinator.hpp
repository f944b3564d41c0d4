// Rank 0's other part: it grants rows to the ranks that ask, and writes what comes back. No other
// process opens the output, and one opens each part, so the file system need not keep hosts' writes
// coherent.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "mpi/messages.hpp"
#include "mpi/pending_rows.hpp"
#include "mpi/world.hpp"
#include "run/tally.hpp"

namespace ringsum::mpi {

class Coordinator {
 public:
  // `sink` has handed `parts` over.
  Coordinator(World& world, const Job& job, Sink& sink, const PartsLayout& parts,
              const Observer& observer, int writers);
  ~Coordinator() { stop_writers(); }

  // As Rank::step.
  bool step(double seconds);
  // Whether it takes more rows. If not, its senders are held back.
  bool has_space();
  bool is_done() const;
  bool has_lost_a_rank() const;

  // Waits for the rows that have come to be written.
  Summary finish();

 private:
  struct Peer {
    int64_t rows_wanted = 0;  // 0 until it has asked
    Silence silence;
    bool is_lost = false;
    std::optional<FinalReport> final_report;

    bool is_gone() const { return is_lost || final_report; }
  };

  void answer(int rank, const Request& request);
  double share_of(const Peer& peer) const;
  void keep_rows(std::string bytes);
  void keep_report(int rank, FinalReport report);
  void watch_peers(double seconds);
  void fail(const std::string& error);
  void write_rows();
  void stop_writers();

  World& world_;
  Sink& sink_;
  const Observer& observer_;
  Tally tally_;
  PendingRows pending_;
  std::vector<Peer> peers_;
  double since_progress_ = 0;
  std::atomic<bool> stop_ = false;

  std::mutex mutex_;  // guards what follows
  std::condition_variable has_work_;
  std::deque<std::string> inbox_;
  size_t inbox_bytes_ = 0;
  bool is_closing_ = false;
  bool sink_has_failed_ = false;

  std::vector<std::jthread> writers_;
};

}  // namespace ringsum::mpi
