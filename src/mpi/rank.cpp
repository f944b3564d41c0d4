#include "mpi/rank.hpp"

#include <algorithm>
#include <utility>

#include "common/threads.hpp"

namespace ringsum::mpi {
namespace {

constexpr size_t most_unsent_bytes = size_t{64} << 20;
constexpr int64_t least_frames_for_a_thread = 32;  // two of the CPU's batches
// Work held in reserve. It has to outlast a reply, and it is how far apart the ranks may end.
constexpr double reserve_seconds = 0.3;
constexpr double sign_of_life_seconds = 0.25;

}  // namespace

Rank::Rank(World& world, const Job& job, Pipeline& pipeline, const Observer& observer)
    : world_(world),
      observer_(observer),
      least_appetite_(pipeline.threads() * std::max<int64_t>(1, least_frames_for_a_thread /
                                                                    job.grouping.longest_row())) {
  pending_.expect(1);
  worker_ = start_thread([this, &job, &pipeline] { work(job, pipeline); });
}

Rank::~Rank() {
  const std::scoped_lock lock(mutex_);
  stop_ = true;
  has_room_.notify_all();
}

void Rank::work(const Job& job, Pipeline& pipeline) {
  const Notify keep = [this](const std::string& warning) {
    const std::scoped_lock lock(mutex_);
    warnings_.push_back(warning);
  };
  try {
    // How many threads to start depends on the first grant.
    while (!stop_ && pending_.held() == 0 && pending_.left() > 0) {
      pending_.wait(std::chrono::milliseconds(20));
    }
    pipeline.run_rows(job, pending_, *this, {keep, keep, {}, &stop_}, summary_);
  } catch (const std::bad_alloc&) {
    summary_.error = "out of memory";
  } catch (const std::exception& error) {
    summary_.error = error.what();
  }
  has_finished_ = true;
}

void Rank::write(const Rows& rows) {
  std::string bytes = pack_rows(rows);
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] { return outbox_bytes_ + unsent_bytes_ < most_unsent_bytes || stop_; });
  outbox_bytes_ += bytes.size();
  outbox_.push_back(std::move(bytes));
  rows_written_ += rows.count;
}

void Rank::measure_appetite(double seconds) {
  seconds_in_sample_ += seconds;
  if (seconds_in_sample_ < 0.1) return;
  const double latest = double(rows_written_.exchange(0)) / std::exchange(seconds_in_sample_, 0);
  rate_ += (latest - rate_) * (latest > rate_ ? 0.5 : 0.25);
}

bool Rank::hear() {
  const std::optional<Message> message = world_.receive(Tag::grant);
  if (!message) return false;
  const auto grant = unpack<Grant>(message->bytes);
  for (const RowRange& rows : grant.rows) pending_.add(rows);
  held_at_grant_ = grant.rows.empty() ? pending_.held() : -1;
  pending_.expect(grant.expected);
  expects_more_ = grant.expected > 0;
  if (grant.stop) stop_ = true;
  awaits_grant_ = false;
  silence_.reset();
  return true;
}

void Rank::ask() {
  Ask ask;
  ask.appetite = std::max(least_appetite_, static_cast<int64_t>(rate_ * reserve_seconds));
  ask.held = pending_.held();
  ask.wants_stop = stop_;
  const bool is_hungry = expects_more_ && !stop_ && 2 * ask.held <= ask.appetite &&
                         (ask.held != held_at_grant_ || ask.held == 0);
  {
    const std::scoped_lock lock(mutex_);
    ask.warnings = std::exchange(warnings_, {});
  }
  if (!is_hungry && ask.warnings.empty() && since_asked_ < sign_of_life_seconds) return;
  world_.send(0, Tag::ask, pack(ask));
  awaits_grant_ = true;
  since_asked_ = 0;
}

bool Rank::send_rows() {
  std::unique_lock lock(mutex_);
  std::vector<std::string> parcels = std::exchange(outbox_, {});
  unsent_bytes_ += std::exchange(outbox_bytes_, 0);
  lock.unlock();
  for (std::string& bytes : parcels) world_.send(0, Tag::rows, std::move(bytes));
  const size_t unsent = world_.unsent_bytes(Tag::rows);
  lock.lock();
  unsent_bytes_ = unsent;
  has_room_.notify_all();
  return !parcels.empty();
}

bool Rank::step(double seconds) {
  if (has_left_) return false;
  // Read first, so that what the worker left behind is sent before the farewell.
  const bool has_finished = has_finished_;
  if (observer_.stopped() || (has_finished && !summary_.error.empty())) stop_ = true;
  since_asked_ += seconds;
  silence_.pass(seconds);
  measure_appetite(seconds);
  const bool has_heard = hear();
  if (!awaits_grant_) ask();
  const bool has_sent = send_rows();
  if (has_finished && !awaits_grant_ && world_.unsent_bytes(Tag::rows) == 0) {
    world_.send(0, Tag::farewell,
                pack(Farewell{summary_.devices, summary_.device_reason, summary_.numa_nodes,
                              summary_.error, stop_}));
    has_left_ = true;
  }
  return has_heard || has_sent;
}

}  // namespace ringsum::mpi
