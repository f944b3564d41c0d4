#include "mpi/coordinator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/threads.hpp"

namespace ringsum::mpi {
namespace {

constexpr size_t most_unwritten_bytes = size_t{128} << 20;
constexpr double progress_seconds = 0.1;

std::string from_rank(int rank, const std::string& text) {
  return rank == 0 ? text : fmt::format("rank {}: {}", rank, text);
}

}  // namespace

Coordinator::Coordinator(World& world, const Job& job, Sink& sink, const PartsLayout& parts,
                         const Observer& observer, int writers)
    : world_(world),
      sink_(sink),
      observer_(observer),
      tally_(job),
      pending_(parts, world.size()),
      peers_(world.size()) {
  RowQueue missing;
  tally_.queue_missing(sink.rows_done(), missing);
  pending_.add(missing);
  if (parts.count() > 0 && parts.count() < std::min<int64_t>(world.size(), job.grouping.rows())) {
    observer.notify(fmt::format("a part has one writer, so only {} of the {} ranks have work",
                                parts.count(), world.size()));
  }
  const auto body = [this] { write_rows(); };
  writers_.reserve(writers);
  writers_.push_back(start_thread(body));
  while (std::ssize(writers_) < writers) writers_.push_back(try_thread(body));
}

void Coordinator::stop_writers() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
    has_work_.notify_all();
  }
  writers_.clear();
}

void Coordinator::fail(const std::string& error) {
  tally_.fail(error);
  stop_ = true;
}

// After a failure rows are still taken, and dropped, so that the ranks can come to an end.
void Coordinator::write_rows() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return !inbox_.empty() || is_closing_; });
    if (inbox_.empty()) return;
    const std::string bytes = std::move(inbox_.front());
    inbox_.pop_front();
    inbox_bytes_ -= bytes.size();
    if (sink_has_failed_) continue;
    lock.unlock();
    try {
      OwnedRows owned;
      for (std::string_view left = bytes; !left.empty();) {
        take(left, owned);
        sink_.write(owned.rows());
        tally_.count(owned.rows());
      }
    } catch (const std::exception& error) {
      fail(error.what());
      const std::scoped_lock marking(mutex_);
      sink_has_failed_ = true;
    }
    lock.lock();
  }
}

// Of the whole speed. Ranks that have not asked yet pass for this one's equals.
double Coordinator::share_of(const Peer& peer) const {
  int64_t all = 0;
  for (const Peer& other : peers_) {
    if (!other.is_gone()) all += other.rows_wanted > 0 ? other.rows_wanted : peer.rows_wanted;
  }
  return double(peer.rows_wanted) / double(std::max(all, peer.rows_wanted));
}

void Coordinator::answer(int rank, const Request& request) {
  Peer& peer = peers_[rank];
  peer.silence.reset();
  peer.rows_wanted = request.rows_wanted;
  for (const std::string& warning : request.warnings) observer_.warn(from_rank(rank, warning));
  if (request.wants_stop) stop_ = true;

  Grant grant = pending_.grant(rank, stop_ ? Request() : request, share_of(peer));
  grant.stop = stop_;
  world_.send(rank, Tag::grant, pack(grant));
}

bool Coordinator::has_space() {
  const std::scoped_lock lock(mutex_);
  return inbox_bytes_ < most_unwritten_bytes;
}

void Coordinator::keep_rows(std::string bytes) {
  const std::scoped_lock lock(mutex_);
  inbox_bytes_ += bytes.size();
  inbox_.push_back(std::move(bytes));
  has_work_.notify_one();
}

void Coordinator::keep_report(int rank, FinalReport report) {
  if (!report.error.empty()) fail(from_rank(rank, report.error));
  if (report.has_stopped) stop_ = true;
  peers_[rank].final_report = std::move(report);
}

void Coordinator::watch_peers(double seconds) {
  for (size_t rank = 0; rank < peers_.size(); ++rank) {
    Peer& peer = peers_[rank];
    peer.silence.pass(seconds);
    if (peer.is_gone() || !peer.silence.is_too_long()) continue;
    peer.is_lost = true;
    fail(fmt::format("rank {} is lost: it has been silent for {} s", rank,
                     Silence::longest_seconds));
  }
}

bool Coordinator::step(double seconds) {
  bool has_come = false;
  const auto for_each_message = [&](Tag tag, const auto& read) {
    for (Message& message : world_.take(tag)) {
      read(message);
      has_come = true;
    }
  };
  for_each_message(Tag::rows, [&](Message& message) { keep_rows(std::move(message.bytes)); });
  for_each_message(Tag::request, [&](const Message& message) {
    answer(message.rank, unpack<Request>(message.bytes));
  });
  for_each_message(Tag::final_report, [&](const Message& message) {
    keep_report(message.rank, unpack<FinalReport>(message.bytes));
  });
  if ((since_progress_ += seconds) >= progress_seconds) {
    watch_peers(std::exchange(since_progress_, 0));
    if (observer_.progress) observer_.progress(tally_.progress());
  }
  return has_come;
}

bool Coordinator::has_lost_a_rank() const { return std::ranges::any_of(peers_, &Peer::is_lost); }

bool Coordinator::is_done() const {
  return std::ranges::all_of(peers_, &Peer::is_gone) &&
         (!world_.is_receiving() || has_lost_a_rank());
}

Summary Coordinator::finish() {
  stop_writers();
  for (int rank = 0; rank < world_.size(); ++rank) {
    std::optional<FinalReport>& report = peers_[rank].final_report;
    if (!report) continue;
    for (DeviceUse& use : report->devices) use.rank = rank;
    tally_.add_devices(report->devices, report->device_reason, report->numa_nodes);
  }
  return tally_.finish();
}

}  // namespace ringsum::mpi
