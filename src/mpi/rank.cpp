#include "mpi/rank.hpp"

#include <algorithm>
#include <utility>

#include "common/threads.hpp"
#include "schedule/dispatch.hpp"

namespace ringsum::mpi {
namespace {

constexpr size_t most_unsent_bytes = size_t{64} << 20;
constexpr size_t most_joined_bytes = size_t{1} << 20;  // small batches share a message
constexpr int64_t least_frames_for_a_thread = 32;      // two of the CPU's batches
// Work held in reserve. It has to outlast a reply, and it is how far apart the ranks may end.
constexpr double reserve_seconds = 0.3;
constexpr double sign_of_life_seconds = 0.25;

}  // namespace

Rank::Rank(World& world, Runner& runner, const OpenJob& open, const PartsLayout& parts,
           const Observer& observer)
    : world_(world),
      observer_(observer),
      least_wanted_(runner.threads() * std::max<int64_t>(1, least_frames_for_a_thread /
                                                                open.job.grouping.longest_row())) {
  if (parts.count() > 0)
    parts_.emplace(open, parts, [this](std::string rows) { post(std::move(rows)); });
  pending_.expect(1);
  worker_ = start_thread([this, &runner, &open] { work(runner, open); });
}

Rank::~Rank() {
  const std::scoped_lock lock(mutex_);
  stop_ = true;
  has_space_.notify_all();
}

void Rank::work(Runner& runner, const OpenJob& open) {
  const Notify keep = [this](const std::string& warning) {
    const std::scoped_lock lock(mutex_);
    warnings_.push_back(warning);
  };
  try {
    Tally tally(open.job);
    const RowWriter writer = {[this](const Rows& rows, std::span<const BinSums>) { write(rows); },
                              false, parts_ ? parts_->wanted_chunks() : std::vector<bool>()};
    runner.run_rows(open.job, *open.prepared, pending_, writer, {keep, keep, {}, &stop_}, tally);
    summary_ = tally.finish();
  } catch (const std::exception& error) {
    summary_.error = error_text(error);
  }
  try {
    if (parts_) parts_->close();
  } catch (const std::exception& error) {
    if (summary_.error.empty()) summary_.error = error_text(error);
  }
  has_finished_ = true;
}

void Rank::write(const Rows& rows) {
  parts_ ? parts_->write(rows) : post(pack_rows(rows));
  rows_written_ += rows.count;
}

void Rank::post(std::string rows) {
  std::unique_lock lock(mutex_);
  has_space_.wait(lock, [&] { return outbox_bytes_ + unsent_bytes_ < most_unsent_bytes || stop_; });
  outbox_bytes_ += rows.size();
  if (!outbox_.empty() && outbox_.back().size() + rows.size() <= most_joined_bytes) {
    outbox_.back() += rows;
  } else {
    outbox_.push_back(std::move(rows));
  }
}

void Rank::measure_rate(double seconds) {
  seconds_in_sample_ += seconds;
  if (seconds_in_sample_ < 0.1) return;
  const double latest = double(rows_written_.exchange(0)) / std::exchange(seconds_in_sample_, 0);
  rate_ += (latest - rate_) * (latest > rate_ ? 0.5 : 0.25);
}

bool Rank::hear() {
  const std::vector<Message> messages = world_.take(Tag::grant);  // one for each request
  if (messages.empty()) return false;
  const auto grant = unpack<Grant>(messages[0].bytes);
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
  Request request;
  request.rows_wanted = std::max(least_wanted_, static_cast<int64_t>(rate_ * reserve_seconds));
  request.held = pending_.held();
  request.wants_stop = stop_;
  const bool runs_low = expects_more_ && !stop_ && 2 * request.held <= request.rows_wanted &&
                        (request.held != held_at_grant_ || request.held == 0);
  {
    const std::scoped_lock lock(mutex_);
    request.warnings = std::exchange(warnings_, {});
  }
  if (!runs_low && request.warnings.empty() && since_asked_ < sign_of_life_seconds) return;
  world_.send(0, Tag::request, pack(request));
  awaits_grant_ = true;
  since_asked_ = 0;
}

bool Rank::send_rows() {
  std::unique_lock lock(mutex_);
  std::vector<std::string> messages = std::exchange(outbox_, {});
  unsent_bytes_ += std::exchange(outbox_bytes_, 0);
  lock.unlock();
  for (std::string& bytes : messages) world_.send(0, Tag::rows, std::move(bytes));
  const size_t unsent = world_.unsent_bytes(Tag::rows);
  lock.lock();
  unsent_bytes_ = unsent;
  has_space_.notify_all();
  return !messages.empty();
}

bool Rank::step(double seconds) {
  if (has_reported_) return false;
  // Read first, so that what the worker left behind is sent before the final report.
  const bool has_finished = has_finished_;
  if (observer_.stopped() || (has_finished && !summary_.error.empty())) stop_ = true;
  since_asked_ += seconds;
  silence_.pass(seconds);
  measure_rate(seconds);
  const bool has_heard = hear();
  if (!awaits_grant_) ask();
  const bool has_sent = send_rows();
  if (has_finished && !awaits_grant_ && world_.unsent_bytes(Tag::rows) == 0) {
    world_.send(0, Tag::final_report,
                pack(FinalReport{summary_.devices, summary_.device_reason, summary_.numa_nodes,
                                 summary_.error, stop_}));
    has_reported_ = true;
  }
  return has_heard || has_sent;
}

}  // namespace ringsum::mpi
