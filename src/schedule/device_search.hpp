// Fills a DevicePool as --device asks, and says why with those. GPUs start in the background: named
// ones while the first plan is built, and those of `auto` while the CPU works.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ringsum/observer.hpp"
#include "schedule/device_list.hpp"
#include "schedule/device_pool.hpp"

namespace ringsum {

struct DeviceRequest {
  DeviceList list;
  std::string kernel;  // of the CPU; empty for the best
  int threads = 0;     // 0 for the cores allowed
  // Stands in for the GPUs that would be looked for.
  std::optional<std::vector<Gpu>> allotted{};
  // Hears of each GPU just before it starts: on any thread, and perhaps after the Runner is gone.
  std::function<void(const Gpu&)> on_start{};
};

// Throws InputError.
DeviceRequest device_request(const Options& options);

// Thread-safe.
class DeviceSearch {
 public:
  explicit DeviceSearch(DeviceRequest request);
  ~DeviceSearch();

  int threads() const;
  bool has_gpu() const;
  // Waits for the GPUs that are named. Throws InputError if one cannot be had.
  DevicePool& pool();

  // For `auto`: starts the GPUs if the CPU has, or has had, so many seconds of work.
  void consider(double seconds);

  std::string reason(const std::vector<DeviceUse>& uses) const;

 private:
  struct Shared;

  void start_search(GpuApi api);

  std::shared_ptr<Shared> shared_;
  std::shared_future<void> named_;
};

// No job or destructor waits for the GPUs of `auto`. A driver must not be unloaded while it starts,
// so before the process exits, either wait or leave through _Exit.
bool gpus_are_starting();
void wait_for_starting_gpus();

}  // namespace ringsum
