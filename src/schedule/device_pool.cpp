#include "schedule/device_pool.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/cores.hpp"
#include "common/parallel.hpp"
#include "ringsum/error.hpp"

namespace ringsum {

void DevicePool::add(PoolDevice device) {
  std::unique_lock lock(mutex_);
  const size_t place = devices_.size();
  devices_.push_back(std::move(device));
  const std::vector<std::weak_ptr<LoadedPlan>> plans = plans_;
  lock.unlock();
  for (const std::weak_ptr<LoadedPlan>& plan : plans) {
    if (const std::shared_ptr<LoadedPlan> loaded = plan.lock()) prepare_engine(*loaded, place);
  }
}

void DevicePool::lose(size_t device, const std::string& failure) {
  const std::scoped_lock lock(mutex_);
  if (!devices_[device].failure.empty()) return;
  devices_[device].failure = failure.empty() ? "no cause is known" : failure;
  ++version_;
}

std::vector<PoolDevice> DevicePool::devices() const {
  const std::scoped_lock lock(mutex_);
  return devices_;
}

void DevicePool::prepare_engine(LoadedPlan& loaded, size_t device) {
  std::vector<std::shared_ptr<LoadedPlan>> others;  // released after the lock
  std::unique_lock lock(mutex_);
  const PoolDevice own = devices_[device];
  const std::optional<BatchKind> kind = loaded.kind_;
  if (!kind || own.role == PoolDevice::Role::spare || !own.failure.empty()) return;
  loaded.devices_.resize(devices_.size());
  std::shared_ptr<Engine> engine = loaded.devices_[device].engine;
  const bool was_tried = std::exchange(loaded.devices_[device].is_tried, true);
  if (!engine && was_tried && own.is_gpu() && own.role == PoolDevice::Role::automatic) return;
  int64_t card_bytes = own.card_budget;
  for (const std::weak_ptr<LoadedPlan>& plan : plans_) {
    const LoadedPlan* other = others.emplace_back(plan.lock()).get();
    if (other == nullptr || device >= other->devices_.size()) continue;
    if (const auto& theirs = other->devices_[device].engine) card_bytes -= theirs->card_bytes();
  }
  lock.unlock();
  try {
    if (!engine) engine = own.open(loaded.plan_, threads_, card_bytes);
    engine->prepare(*kind);
  } catch (const std::exception& error) {
    if (!own.is_gpu()) throw;
    std::string complaint = fmt::format("{} cannot be used: {}", own.name, error.what());
    if (own.role == PoolDevice::Role::named) throw InputError(complaint);
    return leave_warning(std::move(complaint));
  }
  lock.lock();
  if (!loaded.devices_[device].engine) loaded.devices_[device].engine = engine;
  loaded.devices_[device].speed = {.feeders = own.first_feeders};
  ++version_;
}

std::shared_ptr<LoadedPlan> DevicePool::load(std::shared_ptr<const Plan> plan) {
  auto loaded = std::make_shared<LoadedPlan>(std::move(plan));
  const std::scoped_lock lock(mutex_);
  std::erase_if(plans_, [](const std::weak_ptr<LoadedPlan>& other) { return other.expired(); });
  plans_.push_back(loaded);
  return loaded;
}

void DevicePool::prepare(LoadedPlan& loaded, BatchKind kind) {
  const std::scoped_lock one_at_a_time(loaded.preparing_);
  std::unique_lock lock(mutex_);
  if (std::exchange(loaded.kind_, kind) == kind) return;
  const int count = static_cast<int>(devices_.size());
  lock.unlock();
  try {
    parallel_for(count, count, [&](int64_t device, int) { prepare_engine(loaded, device); });
  } catch (...) {
    lock.lock();
    loaded.kind_.reset();
    throw;
  }
}

DevicePool::Footprint DevicePool::footprint(const LoadedPlan& loaded) const {
  constexpr int64_t worker_bytes = 2 << 20;  // about what the single pass needs
  const std::scoped_lock lock(mutex_);
  Footprint used = {loaded.plan_->bytes() + std::ssize(loaded.idle_) * worker_bytes};
  for (size_t device = 0; device < loaded.devices_.size(); ++device) {
    const std::shared_ptr<Engine>& engine = loaded.devices_[device].engine;
    if (!engine) continue;
    used.host_bytes += engine->host_bytes();
    const auto budget = static_cast<double>(std::max<int64_t>(1, devices_[device].card_budget));
    used.card_share = std::max(used.card_share, double(engine->card_bytes()) / budget);
  }
  for (const LoadedPlan::OnDevice& copy : loaded.cpu_copies_) {
    if (copy.engine) used.host_bytes += loaded.plan_->bytes() + copy.engine->host_bytes();
  }
  return used;
}

// The spare is opened under the lock, so that no job finds the pool empty meanwhile.
std::vector<DevicePool::State> DevicePool::states(LoadedPlan& loaded, bool only_cpu) {
  const std::scoped_lock lock(mutex_);
  loaded.devices_.resize(devices_.size());
  std::vector<State> all;
  bool has_usable = false;
  for (size_t device = 0; device < devices_.size(); ++device) {
    const PoolDevice& own = devices_[device];
    LoadedPlan::OnDevice& on = loaded.devices_[device];
    const bool is_spare = own.role == PoolDevice::Role::spare;
    if (is_spare && !has_usable && !on.engine) on.engine = own.open(loaded.plan_, threads_, 0);
    const bool is_offered = is_spare ? !has_usable : !(only_cpu && own.is_gpu());
    all.push_back({own, is_offered ? on.engine : nullptr, on.speed});
    has_usable = has_usable || (all.back().engine && own.failure.empty());
  }
  return all;
}

void DevicePool::keep_speed(LoadedPlan& loaded, size_t device, const DeviceSpeed& speed) {
  const std::scoped_lock lock(mutex_);
  loaded.devices_[device].speed = speed;
}

HeldWorker DevicePool::take_worker(LoadedPlan& loaded, size_t device, int node) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Engine> engine = loaded.devices_[device].engine;
  if (!devices_[device].is_gpu() && node >= 0 && node < std::ssize(loaded.cpu_copies_)) {
    if (loaded.cpu_copies_[node].engine) engine = loaded.cpu_copies_[node].engine;
  }
  // The latest, whose buffers are the likeliest to be in the cache.
  const auto found = std::find_if(loaded.idle_.rbegin(), loaded.idle_.rend(), [&](auto& idle) {
    return idle.engine == engine && idle.node == node;
  });
  if (found != loaded.idle_.rend()) {
    HeldWorker held = std::move(*found);
    loaded.idle_.erase(std::next(found).base());
    return held;
  }
  // Any other of this device is from before a move to the nodes, and gives way.
  const auto stale = std::ranges::find(loaded.idle_, device, &HeldWorker::device);
  if (stale != loaded.idle_.end() && (stale->node < 0 || stale->node == node)) {
    stale->worker.reset();
    loaded.idle_.erase(stale);
  }
  lock.unlock();
  return {engine, engine->make_worker(), device, node};
}

void DevicePool::keep_worker(LoadedPlan& loaded, HeldWorker worker) {
  const std::scoped_lock lock(mutex_);
  loaded.idle_.push_back(std::move(worker));
}

void DevicePool::leave_warning(std::string warning) {
  const std::scoped_lock lock(mutex_);
  warnings_.push_back(std::move(warning));
}

std::vector<std::string> DevicePool::take_warnings() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(warnings_, {});
}

std::optional<size_t> DevicePool::take_thread(size_t most) {
  const std::scoped_lock lock(mutex_);
  std::vector<bool>& taken = is_thread_taken_;
  if (static_cast<size_t>(std::count(taken.begin(), taken.end(), true)) >= most) return {};
  const size_t thread = std::find(taken.begin(), taken.end(), false) - taken.begin();
  if (thread == taken.size()) taken.push_back(false);
  taken[thread] = true;
  return thread;
}

void DevicePool::release_thread(size_t thread) {
  const std::scoped_lock lock(mutex_);
  is_thread_taken_[thread] = false;
}

bool DevicePool::spread_over_nodes() {
  std::call_once(spreading_, [&] {
    const Topology topology = find_topology_();
    nodes_ = topology.nodes();
    node_of_thread_ = spread_threads(topology, threads_);
    may_bind_ = topology.is_this_machine;
    is_spread_ = !node_of_thread_.empty();
  });
  return is_spread_;
}

int DevicePool::move_to_node(size_t thread) const {
  const int node = node_of_thread_[thread % node_of_thread_.size()];
  if (may_bind_) bind_thread(nodes_[node].cpus);
  return node;
}

// Memory lies on the node that first touches it.
void DevicePool::copy_to_node(LoadedPlan& loaded, size_t cpu, int node) {
  std::unique_lock lock(mutex_);
  loaded.cpu_copies_.resize(nodes_.size());
  if (std::exchange(loaded.cpu_copies_[node].is_tried, true)) return;
  const auto open = devices_[cpu].open;
  const BatchKind kind = loaded.kind_.value_or(BatchKind());
  lock.unlock();
  try {
    const auto threads = static_cast<int>(std::ranges::count(node_of_thread_, node));
    std::shared_ptr<Engine> copy = open(copy_plan(*loaded.plan_), threads, 0);
    copy->prepare(kind);
    lock.lock();
    loaded.cpu_copies_[node].engine = std::move(copy);
  } catch (const std::bad_alloc&) {
    leave_warning("there is no memory for a copy of the plan on each NUMA node, so they share one");
  }
}

}  // namespace ringsum
