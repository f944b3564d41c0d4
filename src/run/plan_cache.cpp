#include "run/plan_cache.hpp"

#include <algorithm>

namespace ringsum {

std::shared_ptr<PlanCache::Entry> PlanCache::find(PlanKey key) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const auto& entry) { return entry->key == key; });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    entries_.push_front(std::make_shared<Entry>(std::move(key)));
  }
  return entries_.front();
}

// A job that is using an evicted plan keeps it until it ends.
void PlanCache::evict(const DevicePool& pool, const Entry& newest) {
  std::vector<std::shared_ptr<Entry>> evicted;  // destroyed after the lock is released
  const std::scoped_lock lock(mutex_);
  DevicePool::Footprint kept;
  entries_.remove_if([&](const std::shared_ptr<Entry>& entry) {
    if (entry.get() == &newest) return false;
    const std::unique_lock is_whole(entry->mutex, std::try_to_lock);
    if (!is_whole || !entry->prepared.plan) return false;
    const PreparedPlan& prepared = entry->prepared;
    const DevicePool::Footprint own = prepared.loaded
                                          ? pool.footprint(*prepared.loaded)
                                          : DevicePool::Footprint{prepared.plan->bytes()};
    kept.host_bytes += own.host_bytes;
    kept.card_share += own.card_share;
    if (kept.host_bytes <= budget_.host_bytes && kept.card_share <= budget_.card_share)
      return false;
    evicted.push_back(entry);
    return true;
  });
}

std::shared_ptr<PreparedPlan> PlanCache::get(PlanKey key, const Build& build,
                                             const std::function<DevicePool&()>& pool) {
  const std::shared_ptr<Entry> entry = find(std::move(key));
  const std::scoped_lock lock(entry->mutex);
  PreparedPlan& prepared = entry->prepared;
  try {
    if (!prepared.plan) build(prepared);
  } catch (...) {
    const std::scoped_lock list_lock(mutex_);
    entries_.remove(entry);
    throw;
  }
  if (!prepared.loaded) {
    evict(pool(), *entry);
    prepared.loaded = pool().load(prepared.plan);
  }
  return {entry, &prepared};
}

void PlanCache::inherit(PlanCache& parents) {
  const std::unique_lock lock(parents.mutex_, std::try_to_lock);
  if (!lock) return;
  for (const std::shared_ptr<Entry>& theirs : parents.entries_) {
    const std::unique_lock is_whole(theirs->mutex, std::try_to_lock);
    if (!is_whole) continue;
    PreparedPlan& own = entries_.emplace_back(std::make_shared<Entry>(theirs->key))->prepared;
    own.recipe = theirs->prepared.recipe;
    own.plan = theirs->prepared.plan;
  }
}

}  // namespace ringsum
