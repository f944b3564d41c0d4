// Plays jobs on made-up machines, in made-up time, and holds Balance to the best single device.
#include <gtest/gtest.h>

#include <algorithm>
#include <queue>
#include <random>

#include "schedule/balance.hpp"

namespace ringsum {
namespace {

struct Model {
  double thread_rate = 0;  // rows a second that a thread integrates, or reads for a card
  double card_rate = 0;    // 0 for the CPU
  double ready_at = 0;
  int node = -1;
  double first_feeders = DeviceSpeed().feeders;
  double busy_until = 0;  // another program has all but a thousandth of the card
};

struct Outcome {
  double seconds = 0;
  std::vector<int64_t> rows;  // for each device
  int64_t far_rows = 0;       // fed from another node
};

// A feeder reads a few rows while the card has its previous few, as with two buffers.
class Simulation {
 public:
  Simulation(std::vector<Model> models, int threads, int64_t rows)
      : models_(std::move(models)),
        balance_(threads),
        threads_(threads),
        card_free_at_(models_.size()),
        left_(rows) {
    outcome_.rows.resize(models_.size());
    for (int thread = 0; thread < threads; ++thread) {
      balance_.join(thread, thread % 2);
      events_.emplace(models_[0].ready_at, thread);
    }
  }

  Outcome play() {
    while (!events_.empty()) {
      const auto [now, thread] = events_.top();
      events_.pop();
      while (balance_.devices.size() < models_.size() &&
             models_[balance_.devices.size()].ready_at <= now) {
        const Model& model = models_[balance_.devices.size()];
        balance_.devices.push_back({model.card_rate > 0,
                                    false,
                                    model.card_rate > 0 ? 128 : 16,
                                    model.node,
                                    {.feeders = model.first_feeders}});
      }
      step(thread, now);
    }
    return outcome_;
  }

 private:
  struct Thread {
    Balance::Choice batch;
    int64_t unread = 0;
    int64_t just_read = 0;
    double card_done_at = 0;
    double waited = 0;
  };

  void step(int index, double now) {
    Thread& thread = threads_[index];
    const Model& model = models_[thread.batch.device];
    if (thread.just_read > 0 && model.card_rate > 0) {
      const double earlier_done_at = thread.card_done_at;
      double& free_at = card_free_at_[thread.batch.device];
      const double rate = model.card_rate / (now < model.busy_until ? 1000 : 1);
      thread.card_done_at = free_at = std::max(free_at, now) + double(thread.just_read) / rate;
      thread.just_read = 0;
      const double resume = std::max(now, thread.unread > 0 ? earlier_done_at : free_at);
      thread.waited += resume - now;
      events_.emplace(resume, index);
    } else if (thread.unread > 0) {
      thread.just_read = std::min<int64_t>(thread.unread, 2);
      thread.unread -= thread.just_read;
      events_.emplace(now + noise_(random_) * double(thread.just_read) / model.thread_rate, index);
    } else {
      next_batch(index, now);
    }
  }

  void next_batch(int index, double now) {
    Thread& thread = threads_[index];
    balance_.end(index, {double(thread.batch.rows), thread.waited}, now);
    outcome_.seconds = now;
    std::optional<Balance::Choice> batch = balance_.choose(index, left_, now);
    if (left_ == 0 || !batch) return balance_.leave(index);
    batch->rows = std::min(batch->rows, left_);
    left_ -= batch->rows;
    outcome_.rows[batch->device] += batch->rows;
    const int node = models_[batch->device].node;
    if (node >= 0 && node != index % 2) outcome_.far_rows += batch->rows;
    balance_.begin(index, *batch, now);
    thread = {*batch, batch->rows};
    events_.emplace(now, index);
  }

  using Event = std::pair<double, int>;

  std::vector<Model> models_;
  Balance balance_;
  std::vector<Thread> threads_;
  std::vector<double> card_free_at_;
  int64_t left_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::mt19937 random_{1};
  std::uniform_real_distribution<> noise_{0.7, 1.3};
  Outcome outcome_;
};

Outcome play(const std::vector<Model>& models, int threads, int64_t rows) {
  return Simulation(models, threads, rows).play();
}

TEST(Balance, IsWithinFivePercentOfTheBestSingleDevice) {
  for (const int threads : {2, 4, 16, 64}) {
    for (const double cpu_rate : {20.0, 350.0}) {
      for (const double read_rate : {100.0, 800.0, 3200.0}) {
        for (const double card_rate : {30.0, 1000.0, 22000.0}) {
          const Model cpu = {cpu_rate};
          // As a CUDA card starts, and as a weak OpenCL one does.
          const Model gpu = {read_rate, card_rate, 0.2, -1, card_rate < 1000 ? 2.0 : threads};
          const double best_rate =
              std::max(threads * cpu_rate, std::min(threads * read_rate, card_rate));
          for (const double seconds : {0.1, 4.0}) {
            const auto rows = static_cast<int64_t>(best_rate * seconds);
            const double best =
                std::min(play({cpu}, threads, rows).seconds, play({gpu}, threads, rows).seconds);
            // A late GPU finds every thread in a batch on the CPU.
            const double one_batch = cpu_rate < 100 ? 16 / cpu_rate : 0;
            EXPECT_LT(play({cpu, gpu}, threads, rows).seconds, 1.05 * best + one_batch)
                << threads << " threads, " << rows << " rows; rates " << cpu_rate << ", "
                << read_rate << ", " << card_rate;
          }
        }
      }
    }
  }
}

// The CPU's batches end together, so each step by which the feeders grow costs a whole batch.
TEST(Balance, TheCpusHeadStartIsNotLostWhenAGpuJoins) {
  for (const double first_feeders : {2, 16}) {
    for (const double ready_at : {0.18, 0.2, 0.22, 0.24}) {
      const Model gpu = {960, 22000, ready_at, -1, first_feeders};
      EXPECT_LT(play({{300}, gpu}, 16, 12288).seconds, play({gpu}, 16, 12288).seconds);
    }
  }
}

TEST(Balance, GivesTheCpuTheThreadsThatASaturatedCardLeaves) {
  for (const double first_feeders : {2, 16}) {
    const Outcome outcome = play({{350}, {3200, 5000, 0, -1, first_feeders}}, 16, 50000);
    EXPECT_GT(50000 / outcome.seconds, 0.95 * (5000 + 12 * 350));
  }
}

TEST(Balance, ACardThatWasBusyIsTriedAgain) {
  const Outcome outcome = play({{350}, {3200, 20000, 0, -1, 2, 2}}, 16, 600000);
  EXPECT_GT(outcome.rows[1], 400000);
}

TEST(Balance, UnequalCardsEndTogether) {
  const Outcome outcome = play({{3200, 20000}, {3200, 2000}, {3200, 50}}, 16, 100000);
  EXPECT_GT(100000 / outcome.seconds, 0.95 * 22050);
  EXPECT_GT(outcome.rows[2], 0);
}

TEST(Balance, FeedersSitNearTheirCard) {
  const Outcome outcome = play({{350}, {3200, 20000, 0, 0}, {3200, 20000, 0, 1}}, 64, 200000);
  EXPECT_GT(outcome.rows[1] + outcome.rows[2], 130000);
  EXPECT_LT(outcome.far_rows, 2000);
}

TEST(Balance, FeedersComeFromAfarIfTheNearOnesAreTooFew) {
  const Outcome outcome = play({{350}, {3200, 100000, 0, 0}}, 16, 200000);
  EXPECT_GT(200000 / outcome.seconds, 0.95 * 16 * 3200);
}

}  // namespace
}  // namespace ringsum
