// The calling thread supervises: it starts the hands, who do the work, and talks to the observer.
#include "schedule/dispatch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <limits>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "common/threads.hpp"
#include "hdf5/watch.hpp"
#include "run/tally.hpp"

namespace ringsum {
namespace {

constexpr int64_t batch_result_bytes = int64_t{48} << 20;  // 16 cakes of 1000 x 360, with errors
constexpr double progress_interval = 0.1;
// What must be left of a job to repay moving to NUMA nodes and copying the plan to each.
constexpr double long_job_seconds = 1;
// How often a batch that drags on looks for a quicker device, and how often it may move to one.
constexpr double rescue_interval = 0.1;
constexpr int most_rescues = 2;
constexpr int unlimited_hands = std::numeric_limits<int>::max();

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct Hand {
  std::unique_ptr<Seat> seat;
  bool has_moved_in = false;
  bool is_done = false;
  bool is_alone = false;  // no other will be hired, so it has all the memory that there is
  std::jthread thread;
};

struct Assignment {
  RowRange rows;
  size_t device = 0;
  std::shared_ptr<Engine> engine;
  int rescues = 0;
};

class Dispatcher {
 public:
  Dispatcher(const Job& job, RowShape row, Crew& crew, RowQueue& pending, Sink& sink,
             const Observer& observer, Summary& summary)
      : job_(job),
        row_(row),
        crew_(crew),
        pending_(pending),
        sink_(sink),
        observer_(observer),
        summary_(summary),
        balance_(crew.threads()) {}

  void run() {
    try {
      supervise();
    } catch (const std::exception& error) {
      fail(error);
    } catch (...) {
      failed_ = true;
      hands_.clear();
      throw;
    }
    hands_.clear();
    crew_.record_job(balance_.devices(), now() - start_);
    list_devices();
    merge_failures(job_, summary_);
  }

 private:
  struct Use {
    Member member;
    bool was_lost_before = false;
    bool is_loss_told = false;
    int64_t frames = 0;
  };

  bool abandoned() const { return failed_ || observer_.stopped(); }

  void fail(const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    const bool out_of_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    if (failed_.exchange(true)) return;
    summary_.error =
        out_of_memory ? "out of memory; raise its limit, or ask for fewer --threads" : error.what();
  }

  void supervise() {
    double next_progress = start_ + progress_interval;
    for (bool is_over = false; !is_over;) {
      std::unique_lock lock(mutex_);
      follow_crew();
      hire();
      const std::chrono::duration<double> longest(next_progress - now());
      news_.wait_for(lock, longest, [&] { return has_news_ || is_finished(); });
      has_news_ = false;
      is_over = is_finished();
      const std::vector<std::string> losses = untold_losses();
      const char* const shortage = std::exchange(untold_shortage_, nullptr);
      const Progress progress = progress_of(summary_);
      const double seconds_left =
          is_over ? 0 : balance_.seconds_left(pending_.left(), now()).value_or(now() - start_);
      lock.unlock();

      for (const std::string& warning : crew_.take_warnings()) observer_.warn(warning);
      for (const std::string& warning : losses) observer_.warn(warning);
      if (shortage != nullptr) {
        observer_.warn(fmt::format("{}, so fewer threads do the work", shortage));
      }
      if (crew_.hooks.on_workload) crew_.hooks.on_workload(crew_.seconds_worked() + seconds_left);
      if (seconds_left > long_job_seconds && crew_.plan_places()) uses_places_ = true;
      if (!is_over && now() >= next_progress) {
        if (observer_.progress) observer_.progress(progress);
        next_progress = now() + progress_interval;
      }
    }
  }

  // From here to work(), functions are called with the mutex held.

  bool is_finished() const { return working_ == 0 && (abandoned() || pending_.left() == 0); }

  void tell_supervisor() {
    has_news_ = true;
    news_.notify_one();
  }

  void follow_crew() {
    if (const int version = crew_.version(); std::exchange(version_, version) == version) return;
    const std::vector<Member> members = crew_.members();
    for (size_t device = 0; device < members.size(); ++device) {
      const Member& member = members[device];
      if (device == uses_.size()) {
        uses_.push_back({member, !member.failure.empty(), !member.failure.empty()});
        const int64_t most_rows = std::min(member.engine->batch_rows(job_.grouping.frames_per_row),
                                           batch_result_bytes / row_.bytes());
        balance_.add({member.is_gpu(), member.is_named, std::max<int64_t>(1, most_rows),
                      member.node, member.pace});
      }
      uses_[device].member.failure = member.failure;
      if (!member.failure.empty()) balance_.lose(device);
    }
  }

  // Jobs that run at once share the crew's threads, but each has at least one.
  void hire() {
    hands_.remove_if([](const Hand& hand) { return hand.is_done; });
    if (abandoned()) return;
    const int wanted = std::min(balance_.threads_wanted(pending_.left()), most_hands_);
    if (crew_.has_places() && wanted >= crew_.threads()) uses_places_ = true;
    while (working_ < wanted) {
      const size_t most =
          working_ == 0 ? std::numeric_limits<size_t>::max() : std::max(wanted, crew_.threads());
      std::unique_ptr<Seat> seat = crew_.take_seat(most);
      if (!seat) break;
      balance_.join(seat->index, -1);
      Hand& hand = hands_.emplace_back();
      hand.seat = std::move(seat);
      hand.is_alone = most_hands_ == 1;
      const auto body = [this, &hand] { work(hand); };
      try {
        hand.thread = working_ == 0 ? start_thread(body) : try_thread(body);
      } catch (const std::exception&) {
        dismiss(hand);
        throw;
      }
      if (!hand.thread.joinable()) {
        dismiss(hand);
        limit_hands(working_, "the limits on processes and memory allow no more threads");
        break;
      }
      most_working_ = std::max(most_working_, ++working_);
    }
  }

  void limit_hands(int most, const char* shortage) {
    if (most_hands_ == unlimited_hands && crew_.threads() > 1) untold_shortage_ = shortage;
    most_hands_ = std::max(most, 1);
  }

  void dismiss(Hand& hand) {
    balance_.leave(hand.seat->index);
    crew_.return_seat(std::move(hand.seat));
    hand.is_done = true;
  }

  std::string sound_devices() const {
    std::string names;
    for (const Use& use : uses_) {
      if (!use.member.failure.empty()) continue;
      names += (names.empty() ? "" : ", ") + use.member.engine->device();
    }
    return names;
  }

  // Each once its last batch is back, so that the count is final.
  std::vector<std::string> untold_losses() {
    std::vector<std::string> losses;
    for (size_t device = 0; device < uses_.size(); ++device) {
      Use& use = uses_[device];
      if (use.member.failure.empty() || balance_.devices()[device].serving > 0) continue;
      if (std::exchange(use.is_loss_told, true) || sound_devices().empty()) continue;
      losses.push_back(fmt::format("{} failed after {} frames ({}); the rest go to {}",
                                   use.member.engine->device(), use.frames, use.member.failure,
                                   sound_devices()));
    }
    return losses;
  }

  void list_devices() {
    const auto listed = std::ranges::count(uses_, false, &Use::was_lost_before);
    for (size_t device = 0; device < uses_.size(); ++device) {
      const Use& use = uses_[device];
      if (use.was_lost_before) continue;
      summary_.devices.push_back(
          {use.member.engine->device(), use.member.engine->kernel(),
           listed == 1 ? most_working_ : balance_.devices()[device].most_serving, use.frames,
           use.member.failure});
    }
    if (uses_places_) summary_.numa_nodes = static_cast<int>(nodes_used_.size());
  }

  void work(Hand& hand) {
    Seat& seat = *hand.seat;
    try {
      bool served_cpu = false;
      while (!abandoned()) {
        if (uses_places_) settle(hand, served_cpu);
        pending_.wait(std::chrono::milliseconds(20));
        if (pending_.left() == 0) break;
        if (pending_.held() == 0) continue;
        std::optional<Assignment> assignment = claim(seat);
        if (!assignment && pending_.held() > 0) break;
        if (assignment && !complete(hand, *assignment, served_cpu)) break;
      }
    } catch (const std::exception& error) {
      fail(error);
    }
    const std::scoped_lock lock(mutex_);
    dismiss(hand);
    if (--working_ == 0) tell_supervisor();
  }

  // Returns false if memory ran out. The hand then leaves its rows, and its memory, to the others.
  bool complete(Hand& hand, const Assignment& first, bool& served_cpu) try {
    announce(first.rows);
    for (std::optional next = first; next; next = serve(*hand.seat, *next)) {
      served_cpu = next->engine->device() == "cpu";
    }
    return true;
  } catch (const std::bad_alloc&) {
    if (hand.is_alone) throw;
    hand.seat->runner = {};
    pending_.put_back(first.rows);
    const std::scoped_lock lock(mutex_);
    balance_.end(hand.seat->index, {}, now());
    limit_hands(std::min(most_hands_, working_) - 1, "memory ran out");
    return false;
  }

  void settle(Hand& hand, bool served_cpu) {
    if (!std::exchange(hand.has_moved_in, true)) {
      const int node = crew_.move_in(*hand.seat);
      const std::scoped_lock lock(mutex_);
      balance_.join(hand.seat->index, node);
      if (std::ranges::count(nodes_used_, node) == 0) nodes_used_.push_back(node);
    }
    if (served_cpu) crew_.copy_cpu_engine(*hand.seat);
  }

  void announce(RowRange rows) const {
    const int64_t end_row = rows.first + rows.count;
    const int64_t first = job_.grouping.first_frame(rows.first);
    const int64_t end = job_.grouping.first_frame(end_row);
    const int64_t held_end = job_.grouping.first_frame(end_row + pending_.held_from(end_row));
    job_.source->expect({job_.number(first), job_.step, end - first, held_end - end});
  }

  std::optional<Assignment> claim(const Seat& seat) {
    const std::scoped_lock lock(mutex_);
    follow_crew();
    const double time = now();
    const std::optional<Balance::Turn> turn = balance_.choose(seat.index, pending_.left(), time);
    if (!turn && sound_devices().empty()) {
      const Member& last = uses_.back().member;
      throw DeviceError(fmt::format("{} failed: {}", last.engine->device(), last.failure));
    }
    const std::optional<RowRange> rows = turn ? pending_.take(turn->rows) : std::nullopt;
    if (!turn || !rows) return std::nullopt;
    balance_.begin(seat.index, {turn->device, rows->count}, time);
    return Assignment{*rows, turn->device, uses_[turn->device].member.engine};
  }

  // A worker is made only once there is work for it, since its buffers take time to set up.
  Seat::Tool& tool_for(Seat& seat, const Assignment& assignment) const {
    std::shared_ptr<Engine> engine;
    if (assignment.engine->device() == "cpu") engine = crew_.cpu_copy(seat);
    if (!engine) engine = assignment.engine;
    if (assignment.device >= seat.tools.size()) seat.tools.resize(assignment.device + 1);
    Seat::Tool& tool = seat.tools[assignment.device];
    if (!tool.worker || tool.engine != engine) {
      tool.worker.reset();
      tool = {engine, engine->make_worker()};
    }
    return tool;
  }

  // Returns the same rows again if another device is to do them.
  std::optional<Assignment> serve(Seat& seat, const Assignment& assignment) try {
    Seat::Tool& tool = tool_for(seat, assignment);
    const double waited_before = tool.worker->seconds_waited();
    std::optional<Assignment> rescue;
    double next_look = now() + rescue_interval;
    const auto abandon = [&](double share_done) {
      if (assignment.rescues < most_rescues && now() >= next_look) {
        rescue = find_rescue(seat, assignment, share_done);
        next_look = now() + rescue_interval;
      }
      return rescue || abandoned();
    };
    const std::optional<Rows> rows =
        seat.runner.run(job_, row_, assignment.rows, *tool.worker, abandon);
    if (!rows) return rescue;
    try {
      sink_.write(*rows);
      count(seat, assignment.device, *rows,
            {double(rows->count), tool.worker->seconds_waited() - waited_before,
             std::exchange(tool.is_warm, true)});
    } catch (const std::bad_alloc& error) {
      fail(error);  // the rows may be counted in part, so they are not tried again
    }
    return std::nullopt;
  } catch (const DeviceError& error) {
    seat.tools.clear();
    pending_.put_back(assignment.rows);
    crew_.lose(assignment.device, error.what());
    const std::scoped_lock lock(mutex_);
    follow_crew();
    balance_.end(seat.index, {}, now());
    tell_supervisor();
    return std::nullopt;
  } catch (...) {
    seat.tools.clear();  // a worker that threw may hold half a batch's sums
    throw;
  }

  std::optional<Assignment> find_rescue(const Seat& seat, const Assignment& assignment,
                                        double share_done) {
    const std::scoped_lock lock(mutex_);
    follow_crew();
    const double time = now();
    const std::optional<size_t> device = balance_.rescuer(seat.index, share_done, time);
    if (!device) return std::nullopt;
    balance_.end(seat.index, {share_done * double(assignment.rows.count)}, time);
    balance_.begin(seat.index, {*device, assignment.rows.count}, time);
    return Assignment{assignment.rows, *device, uses_[*device].member.engine,
                      assignment.rescues + 1};
  }

  void count(const Seat& seat, size_t device, const Rows& rows, Balance::Timing timing) {
    const std::scoped_lock lock(mutex_);
    balance_.end(seat.index, timing, now());
    count_rows(job_, rows, summary_);
    if (uses_[device].frames == 0) tell_supervisor();  // who can now tell how long the job is
    uses_[device].frames += std::ssize(rows.statuses);
  }

  const Job& job_;
  const RowShape row_;
  Crew& crew_;
  RowQueue& pending_;
  Sink& sink_;
  const Observer& observer_;
  const double start_ = now();
  std::atomic<bool> failed_ = false;
  std::atomic<bool> uses_places_ = false;

  std::mutex mutex_;  // guards what follows, while there are hands
  std::condition_variable news_;
  bool has_news_ = false;
  Summary& summary_;
  Balance balance_;
  std::vector<Use> uses_;  // for each of the crew's members
  int version_ = -1;
  std::vector<int> nodes_used_;
  int working_ = 0;
  int most_working_ = 0;
  int most_hands_ = unlimited_hands;
  const char* untold_shortage_ = nullptr;
  std::list<Hand> hands_;
};

}  // namespace

void dispatch(const Job& job, RowShape row, Crew& crew, RowQueue& pending, Sink& sink,
              const Observer& observer, Summary& summary) {
  hdf5::end_set_up();
  Dispatcher(job, row, crew, pending, sink, observer, summary).run();
}

}  // namespace ringsum
