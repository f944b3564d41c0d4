// Decides, from the times of earlier batches, which device a free thread serves and with how many
// rows. It has no threads and no clock, so tests can simulate any machine. Times are in seconds.
//
// A GPU gets threads, its feeders, until they mostly wait for it. The others integrate on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace ringsum {

// What is known of a device's speed with one plan. It carries over from one job to the next.
struct DeviceSpeed {
  // Sums over batches, in which the older ones fade.
  double rows = 0;
  double busy = 0;
  double waited = 0;
  double thread_rows = 0;  // rows x the threads that served the device meanwhile
  bool is_warm = false;    // as in Timing

  double feeders = 2;   // that a GPU is worth
  double retry_at = 0;  // for a GPU that is worth none

  bool is_known() const { return rows > 0; }
  double threads() const { return thread_rows / rows; }
  // For each of so many threads on the device.
  double seconds_per_row(double serving) const {
    return (busy + waited * serving / threads()) / rows;
  }
};

class Balance {
 public:
  struct Device {
    bool is_gpu = false;
    bool is_named = false;  // by the user, so it keeps a thread even if that does not pay
    int64_t most_rows = 1;  // in a batch
    int node = -1;          // NUMA, if known
    DeviceSpeed speed;
    bool is_usable = true;
    int serving = 0;  // threads
    int most_serving = 0;
  };

  struct Choice {
    size_t device = 0;
    int64_t rows = 0;
  };

  struct Timing {
    double rows = 0;  // 0 if the batch was given up
    double waited = 0;
    bool is_warm = true;  // a worker's first batch also sets up buffers and kernels
  };

  // At most `cpu_threads` integrate on the CPU at once.
  explicit Balance(int cpu_threads) : cpu_threads_(cpu_threads) {}

  std::vector<Device> devices;

  // How many threads can be of use.
  int threads_wanted(int64_t rows_left) const;
  // Threads are known by small numbers. `node` is -1 for one that may run anywhere.
  void join(size_t thread, int node);
  void leave(size_t thread);

  // Nothing if no device can use the thread.
  std::optional<Choice> choose(size_t thread, int64_t rows_left, double now) const;
  void begin(size_t thread, Choice choice, double now);
  void end(size_t thread, Timing timing, double now);

  // Until the job ends; nothing before a batch has been timed.
  std::optional<double> seconds_left(int64_t rows_left, double now) const;

 private:
  struct Thread {
    bool is_present = false;
    int node = -1;
    std::optional<Choice> batch;
    double start = 0;
    int serving = 0;  // the device's, at the start
  };

  std::optional<size_t> cpu() const;
  bool wants_feeder(size_t device, int node, double now) const;
  std::optional<size_t> least_fed_gpu(int node, bool if_it_wants, double now) const;
  std::optional<size_t> choose_device(int node, int64_t rows_left, double now) const;
  double seconds_per_row(size_t device, int more_threads) const;
  double seconds_to_finish(int64_t rows_left, size_t idle_serve, double now) const;
  double feeders_worth(double serving, double seconds, Timing timing) const;

  int cpu_threads_;
  std::vector<Thread> threads_;
};

}  // namespace ringsum
