// Values that are slow to make and that several threads want at about the same time.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace ringsum {

// Each value is made once, by the first thread that asks, and only those that want the same one
// wait. The least recently used go when the weights exceed the capacity.
template <class Value>
class SharedCache {
 public:
  using Key = std::pair<const void*, int64_t>;  // the owner, and a number of its choosing

  explicit SharedCache(size_t capacity) : capacity_(capacity) {}

  void grow_to(size_t capacity) {
    const std::scoped_lock lock(mutex_);
    capacity_ = std::max(capacity_, capacity);
  }

  // A value with a positive number of `uses` is dropped once it has been asked for that often. If
  // `make` throws, the next thread to ask tries again.
  template <class Make>
  std::shared_ptr<const Value> get(Key key, size_t weight, int64_t uses, const Make& make) {
    const std::shared_ptr<Slot> slot = slot_for(key, weight, uses);
    const std::scoped_lock lock(slot->mutex);
    if (!slot->value) slot->value = std::make_shared<const Value>(make());
    return slot->value;
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::shared_ptr<const Value> value;
  };
  struct Entry {
    Key key;
    size_t weight;
    int64_t uses_left;
    std::shared_ptr<Slot> slot;
  };
  using Entries = std::list<Entry>;

  std::shared_ptr<Slot> slot_for(Key key, size_t weight, int64_t uses) {
    Entries dropped;  // destroyed after the lock is released
    const std::scoped_lock lock(mutex_);
    const auto [found, fresh] = by_key_.try_emplace(key);
    if (fresh) {
      found->second =
          entries_.insert(entries_.end(), {key, weight, uses, std::make_shared<Slot>()});
      weight_ += weight;
    }
    const auto entry = found->second;
    entries_.splice(entries_.end(), entries_, entry);
    while (weight_ > capacity_ && entries_.size() > 1) drop(entries_.begin(), dropped);
    if (--entry->uses_left == 0) drop(entry, dropped);
    return entry->slot;
  }

  void drop(typename Entries::iterator entry, Entries& dropped) {
    weight_ -= entry->weight;
    by_key_.erase(entry->key);
    dropped.splice(dropped.end(), entries_, entry);
  }

  std::mutex mutex_;
  size_t capacity_;
  size_t weight_ = 0;
  Entries entries_;  // least recently used first
  std::map<Key, typename Entries::iterator> by_key_;
};

}  // namespace ringsum
