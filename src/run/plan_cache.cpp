#include "run/plan_cache.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <list>
#include <mutex>

#include "common/error.hpp"
#include "run/load_recipe.hpp"

namespace ringsum {
namespace {

// Enough for frames from memory, from files and summed, in turn. Each can take hundreds of MB.
constexpr size_t most_plans = 3;

// A GPU's driver must not be unloaded while it starts. exit() destroys this before it calls the
// driver's own handlers, which it would not do for a static object.
struct WaitAtExit {
  ~WaitAtExit() { wait_for_starting_gpus(); }
};

// All that a plan takes from a call, its job and its source.
struct PlanKey {
  std::string unit;
  Shape frame;
  int64_t frames_per_row = 1;
  std::vector<uint8_t> file_mask;
  std::vector<float> file_flat;
  std::vector<double> own_geometry;

  bool operator==(const PlanKey&) const = default;
};

std::vector<float> file_flat_of(const Options& options, const Source& source) try {
  return options.flats.empty() ? source.pending_flat().values : std::vector<float>();
} catch (const InputError&) {
  // A key that equals none, so that load_recipe says whether it matters.
  return {std::numeric_limits<float>::quiet_NaN()};
}

PlanKey key_of(const Options& options, const Job& job) {
  const Source& source = *job.source;
  PlanKey key{options.unit,
              source.shape(),
              job.grouping.longest_row(),
              source.pixel_mask().values,
              file_flat_of(options, source),
              {}};
  if (options.geometry) return key;
  const StatedGeometry stated = source.geometry();
  key.own_geometry = {stated.distance,
                      stated.poni1,
                      stated.poni2,
                      stated.rot1,
                      stated.rot2,
                      stated.rot3,
                      stated.pixel1,
                      stated.pixel2,
                      stated.wavelength.value_or(0),
                      double(stated.orientation),
                      double(stated.flags_invalid_pixels)};
  return key;
}

std::shared_ptr<const Plan> plan_for(Options options, const Job& job, int threads,
                                     const Notify& notify) {
  const auto take_mean = [&](const char* role, std::vector<std::string>& names) {
    const std::string name = mean_name(role, names);
    if (options.images_in_memory.contains(name)) names = {name};
  };
  take_mean("dark", options.darks);
  take_mean("flat", options.flats);
  std::optional<Geometry> geometry;
  if (options.geometry) geometry = *options.geometry;
  Recipe recipe = load_recipe(options, geometry, *job.source, notify);
  recipe.frames_per_row = job.grouping.longest_row();
  return build_plan(std::move(recipe), threads);
}

}  // namespace

std::string mean_name(const char* role, const std::vector<std::string>& names) {
  return fmt::format("<mean {} of {}>", role, fmt::join(names, ", "));
}

struct PipelineCache::Slot {
  explicit Slot(PlanKey its_key) : key(std::move(its_key)) {}

  const PlanKey key;
  std::mutex mutex;  // held while the rest is made, so that it is made once
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<Pipeline> pipeline;
};

// A forked process never destroys its parent's shelf: the devices are not its own, and the locks
// may be held by threads that it does not have.
struct PipelineCache::Shelf {
  const pid_t process = getpid();
  std::mutex mutex;
  std::list<std::shared_ptr<Slot>> slots;  // the most recently used first

  std::shared_ptr<Slot> slot_for(PlanKey key) {
    std::shared_ptr<Slot> dropped;  // destroyed after the lock is released
    const std::scoped_lock lock(mutex);
    const auto found = std::find_if(slots.begin(), slots.end(),
                                    [&](const auto& slot) { return slot->key == key; });
    if (found != slots.end()) {
      slots.splice(slots.begin(), slots, found);
    } else {
      slots.push_front(std::make_shared<Slot>(std::move(key)));
    }
    if (slots.size() > most_plans) {
      dropped = std::move(slots.back());
      slots.pop_back();
    }
    return slots.front();
  }

  // Plans are plain memory, which a forked process shares with its parent.
  void inherit_plans(Shelf& parents) {
    const std::unique_lock lock(parents.mutex, std::try_to_lock);
    if (!lock) return;
    for (const std::shared_ptr<Slot>& slot : parents.slots) {
      const std::unique_lock is_whole(slot->mutex, std::try_to_lock);
      if (is_whole) slots.emplace_back(std::make_shared<Slot>(slot->key))->plan = slot->plan;
    }
  }
};

PipelineCache::PipelineCache() : shelf_(new Shelf) {
  if (gettid() == getpid()) {
    thread_local const WaitAtExit on_main_thread;
  }
}

PipelineCache::~PipelineCache() {
  if (shelf_.load()->process == getpid()) delete shelf_.load();
}

PipelineCache::Shelf& PipelineCache::own_shelf() {
  Shelf* shelf = shelf_;
  if (shelf->process == getpid()) return *shelf;
  auto fresh = std::make_unique<Shelf>();
  fresh->inherit_plans(*shelf);
  return shelf_.compare_exchange_strong(shelf, fresh.get()) ? *fresh.release() : *shelf;
}

std::shared_ptr<Pipeline> PipelineCache::get(const Options& options, const Job& job,
                                             const Observer& observer) {
  const std::shared_ptr<Slot> slot = own_shelf().slot_for(key_of(options, job));
  const std::scoped_lock lock(slot->mutex);
  if (slot->pipeline) return slot->pipeline;
  auto pipeline = std::make_shared<Pipeline>(options);
  pipeline->expect(job);
  if (!slot->plan) slot->plan = plan_for(options, job, pipeline->threads(), observer.notify);
  pipeline->open(slot->plan, observer.warn);
  return slot->pipeline = pipeline;
}

}  // namespace ringsum
