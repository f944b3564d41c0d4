// All the use of MPI: strings between ranks. Only the main thread may call it.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ringsum::mpi {

enum class Tag { request, grant, rows, final_report };

struct Message {
  int rank = 0;
  std::string bytes;
};

class World {
 public:
  World(int& argc, char**& argv);
  ~World();

  int rank() const { return rank_; }
  int size() const { return size_; }
  int rank_on_node() const { return rank_on_node_; }
  int size_on_node() const { return size_on_node_; }

  // Throws InputError if MPI did not join the launcher's tasks, or allows no other threads.
  void expect_usable() const;

  // Every rank, or every rank of this node, gives one and gets all, in order.
  std::vector<std::string> gather(const std::string& own);
  std::vector<std::string> gather_on_node(const std::string& own);

  // None of these blocks. A message counts as unsent until its receiver has begun to fetch it, so a
  // receiver that is busy holds its senders back.
  void send(int to, Tag tag, std::string bytes);
  // Moves all messages on, but fetches no more rows unless it `takes_rows`.
  void poll(bool takes_rows);
  // Those that have come whole.
  std::vector<Message> take(Tag tag);
  size_t unsent_bytes(Tag tag) const;
  bool is_receiving() const;

  [[noreturn]] void abort(int status);

 private:
  struct State;

  std::unique_ptr<State> state_;
  int rank_ = 0;
  int size_ = 1;
  int rank_on_node_ = 0;
  int size_on_node_ = 1;
};

// Counts how long another rank has not been heard from. Time for which this process itself stood
// still does not count, as a scheduler may suspend the whole job.
class Silence {
 public:
  static constexpr int longest_seconds = 60;

  void reset() { seconds_ = 0; }
  void pass(double seconds) { seconds_ += seconds < 1 ? seconds : 1; }
  bool is_too_long() const { return seconds_ > longest_seconds; }

 private:
  double seconds_ = 0;
};

}  // namespace ringsum::mpi
