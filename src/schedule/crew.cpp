#include "schedule/crew.hpp"

#include <algorithm>
#include <utility>

#include "common/cores.hpp"

namespace ringsum {

void Crew::enlist(Member member) {
  const std::scoped_lock lock(mutex_);
  members_.push_back(std::move(member));
  ++version_;
}

// The spare is opened under the lock, so that no job finds the crew empty meanwhile.
void Crew::lose(size_t member, const std::string& failure) {
  const std::scoped_lock lock(mutex_);
  if (!members_[member].failure.empty()) return;
  members_[member].failure = failure.empty() ? "no cause is known" : failure;
  ++version_;
  const auto is_sound = [](const Member& other) { return other.failure.empty(); };
  if (std::ranges::any_of(members_, is_sound) || !hooks.open_spare) return;
  if (!std::exchange(has_used_spare_, true)) members_.push_back({hooks.open_spare()});
}

std::vector<Member> Crew::members() const {
  const std::scoped_lock lock(mutex_);
  return members_;
}

void Crew::leave_warning(std::string warning) {
  const std::scoped_lock lock(mutex_);
  warnings_.push_back(std::move(warning));
}

std::vector<std::string> Crew::take_warnings() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(warnings_, {});
}

void Crew::record_job(const std::vector<Balance::Device>& devices, double seconds) {
  const std::scoped_lock lock(mutex_);
  for (size_t member = 0; member < devices.size(); ++member) {
    if (devices[member].most_serving > 0) members_[member].pace = devices[member].pace;
  }
  seconds_worked_ += seconds;
}

double Crew::seconds_worked() const {
  const std::scoped_lock lock(mutex_);
  return seconds_worked_;
}

std::unique_ptr<Seat> Crew::take_seat(size_t most) {
  const std::scoped_lock lock(mutex_);
  if (static_cast<size_t>(std::ranges::count(seats_, true, std::logical_not())) >= most) return {};
  for (std::unique_ptr<Seat>& seat : seats_) {
    if (seat) return std::move(seat);
  }
  auto seat = std::make_unique<Seat>();
  seat->index = seats_.size();
  seats_.emplace_back();
  return seat;
}

void Crew::return_seat(std::unique_ptr<Seat> seat) {
  const std::scoped_lock lock(mutex_);
  const size_t index = seat->index;
  seats_[index] = std::move(seat);
}

bool Crew::plan_places() {
  std::call_once(planned_, [&] {
    if (!hooks.find_topology) return;
    const Topology topology = hooks.find_topology();
    places_ = spread_threads(topology, threads_);
    may_bind_ = topology.is_this_machine;
    const std::scoped_lock lock(mutex_);
    for (NumaNode& numa : topology.nodes()) nodes_.push_back({std::move(numa)});
    has_places_ = !places_.empty();
  });
  return has_places_;
}

// Memory lies where it is first touched, so buffers from before the move are made again.
int Crew::move_in(Seat& seat) {
  const int place = places_[seat.index % places_.size()];
  if (may_bind_) bind_thread(nodes_[place].numa.cpus);
  if (std::exchange(seat.node, place) != place) {
    seat.tools.clear();
    seat.runner = {};
  }
  return nodes_[place].numa.index;
}

void Crew::copy_cpu_engine(const Seat& seat) {
  if (seat.node < 0 || !hooks.open_cpu_copy) return;
  std::unique_lock lock(mutex_);
  Node& node = nodes_[seat.node];
  if (std::exchange(node.is_claimed, true)) return;
  lock.unlock();
  std::shared_ptr<Engine> copy;
  try {
    copy = hooks.open_cpu_copy(static_cast<int>(std::ranges::count(places_, seat.node)));
  } catch (const std::bad_alloc&) {
    leave_warning("there is no memory for a copy of the plan on each NUMA node, so they share one");
  }
  lock.lock();
  node.cpu_copy = std::move(copy);
}

std::shared_ptr<Engine> Crew::cpu_copy(const Seat& seat) const {
  if (seat.node < 0) return nullptr;
  const std::scoped_lock lock(mutex_);
  return nodes_[seat.node].cpu_copy;
}

}  // namespace ringsum
