#include "schedule/device_search.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "common/cores.hpp"
#include "common/parallel.hpp"
#include "common/threads.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

// CUDA takes about 0.4 s to start, and adds 0.2 s to a run that ends before then.
constexpr double seconds_for_gpu = 0.6;

// Loading OpenCL's drivers takes 0.1 s of a core even if they have nothing to add. That is put off
// until it is negligible, unless there is a GPU that CUDA does not know.
constexpr double seconds_for_opencl = 4;

bool shows_a_gpu() {
  const auto exists = [](const char* path) { return access(path, F_OK) == 0; };
  return std::ranges::any_of(
      std::array{"/dev/dri/renderD128", "/dev/kfd", "/dev/nvidiactl", "/dev/dxg"}, exists);
}

// Searches outlive their Runners. Those of a parent process do not go on in its child.
std::atomic<int> searches = 0;
std::atomic<pid_t> searching_process = 0;

// Counts a search from before its thread starts until all that the thread holds is gone.
std::shared_ptr<void> count_search() {
  if (searching_process.exchange(getpid()) != getpid()) searches = 0;
  ++searches;
  return {nullptr, [](void*) { --searches; }};
}

std::string unusable(const Gpu& gpu, const std::exception& error) {
  return fmt::format("{} cannot be used: {}", gpu.name(), error.what());
}

template <class Body>
void for_each_at_once(const std::vector<Gpu>& gpus, Body body) {
  parallel_for(std::ssize(gpus), static_cast<int>(gpus.size()),
               [&](int64_t at, int) { body(gpus[at], at); });
}

PoolDevice cpu_device(const std::string& kernel, PoolDevice::Role role) {
  const auto open = [kernel](std::shared_ptr<const Plan> plan, int threads, int64_t) {
    return open_cpu_engine(std::move(plan), kernel, threads);
  };
  return {"cpu", open, role};
}

PoolDevice gpu_device(const Gpu& gpu, const StartedGpu& started, PoolDevice::Role role,
                      int all_threads) {
  // It holds `started`, so that the card's buffers outlive any one plan.
  const auto open = [gpu, started](std::shared_ptr<const Plan> plan, int threads,
                                   int64_t card_bytes) {
    return open_gpu_engine(std::move(plan), gpu, threads, card_bytes);
  };
  // Half of the card is left to other programs.
  PoolDevice device = {gpu.name(), open, role, started.memory_bytes / 2,
                       numa_node_of(gpu.pci_address).value_or(-1)};
  // Any CUDA card is worth trying with every thread at once. An OpenCL device may be far slower.
  if (gpu.api == GpuApi::cuda) device.first_feeders = std::max(all_threads, 2);
  return device;
}

}  // namespace

DeviceRequest device_request(const Options& options) {
  return {read_device_list(options), options.kernel, options.threads};
}

// What the background shares with the DeviceSearch.
struct DeviceSearch::Shared {
  explicit Shared(DeviceRequest asked)
      : request(std::move(asked)), pool(request.threads > 0 ? request.threads : allowed_cores()) {}

  PoolDevice start(const Gpu& gpu) const {
    if (request.on_start) request.on_start(gpu);
    return gpu_device(gpu, start_gpu(gpu), role(), pool.threads());
  }

  PoolDevice::Role role() const {
    return request.list.is_automatic ? PoolDevice::Role::automatic : PoolDevice::Role::named;
  }

  void add_named() {
    const std::vector<Gpu> gpus =
        request.allotted ? *request.allotted : find_listed_gpus(request.list);
    std::vector<PoolDevice> started(gpus.size());
    for_each_at_once(gpus, [&](const Gpu& gpu, int64_t at) {
      try {
        started[at] = start(gpu);
      } catch (const DeviceError& error) {
        throw InputError(unusable(gpu, error));
      }
    });
    for (PoolDevice& device : started) pool.add(std::move(device));
    if (!request.list.has_cpu) pool.add(cpu_device(request.kernel, PoolDevice::Role::spare));
  }

  // A card that fails to start through CUDA, as for want of code that its driver can load, may
  // still run through OpenCL.
  PoolDevice start_either_way(const Gpu& gpu) {
    try {
      return start(gpu);
    } catch (const DeviceError& error) {
      if (gpu.api != GpuApi::cuda) throw;
      for (const Gpu& other : find_gpus(GpuApi::opencl).gpus) {
        if (other.uuid.empty() ? !is_same_card(gpu, other) : other.uuid != gpu.uuid) continue;
        PoolDevice device = start(other);
        pool.leave_warning(
            fmt::format("{}; the card runs as {}", unusable(gpu, error), other.name()));
        return device;
      }
      throw;
    }
  }

  void add_automatic(const std::vector<Gpu>& gpus) {
    for_each_at_once(gpus, [&](const Gpu& gpu, int64_t) {
      try {
        if (!is_over) pool.add(start_either_way(gpu));
      } catch (const std::exception& error) {
        pool.leave_warning(unusable(gpu, error));
        const std::scoped_lock lock(mutex);
        fault = unusable(gpu, error);
      }
    });
  }

  // Whether the caller is the first, and so has to look.
  bool claim(GpuApi api) { return !is_claimed[static_cast<int>(api)].exchange(true); }

  void look(GpuApi api) {
    std::string why = "none is left for this rank";
    if (request.allotted) {
      if (api == GpuApi::cuda) add_automatic(*request.allotted);
    } else if (const GpuList cuda = find_gpus(GpuApi::cuda); api == GpuApi::cuda) {
      const std::vector<Gpu> usable = automatic_gpus(cuda, {});
      add_automatic(usable);
      why = cuda.why_none;
      const bool needs_opencl =
          cuda.gpus.empty() ? shows_a_gpu() : usable.size() < cuda.gpus.size();
      if (needs_opencl && claim(GpuApi::opencl)) return look(GpuApi::opencl);
    } else {
      const GpuList opencl = find_gpus(GpuApi::opencl);
      std::vector<Gpu> others = automatic_gpus(cuda, opencl);
      std::erase_if(others, [](const Gpu& gpu) { return gpu.api == GpuApi::cuda; });
      add_automatic(others);
      why = why_no_gpu(cuda, opencl);
    }
    const std::scoped_lock lock(mutex);
    why_none = "no GPU: " + why;
  }

  const DeviceRequest request;
  DevicePool pool;
  std::array<std::atomic<bool>, 2> is_claimed = {};  // for each API
  std::atomic<bool> is_over = false;

  std::mutex mutex;      // guards what follows
  std::string why_none;  // once a search has ended
  std::string fault;
};

DeviceSearch::DeviceSearch(DeviceRequest request)
    : shared_(std::make_shared<Shared>(std::move(request))) {
  const DeviceList& list = shared_->request.list;
  if (list.has_cpu) shared_->pool.add(cpu_device(shared_->request.kernel, shared_->role()));
  if (list.gpus.empty()) return;
  // Deferred only if the system refuses a thread.
  named_ = std::async(std::launch::async | std::launch::deferred,
                      [shared = shared_, counted = count_search()]() mutable {
                        const std::shared_ptr<void> until_done = std::move(counted);
                        shared->add_named();
                      });
}

DeviceSearch::~DeviceSearch() { shared_->is_over = true; }

int DeviceSearch::threads() const { return shared_->pool.threads(); }

bool DeviceSearch::has_gpu() const {
  return std::ranges::any_of(shared_->pool.devices(), &PoolDevice::is_gpu);
}

DevicePool& DeviceSearch::pool() {
  if (named_.valid()) std::shared_future(named_).get();
  return shared_->pool;
}

void DeviceSearch::start_search(GpuApi api) {
  if (!shared_->claim(api)) return;
  std::jthread thread = try_thread([counted = count_search(), shared = shared_, api]() mutable {
    try {
      shared->look(api);
    } catch (const std::exception& error) {
      shared->pool.leave_warning(fmt::format("the search for GPUs failed: {}", error.what()));
    }
    shared.reset();
  });
  if (thread.joinable()) return thread.detach();
  const std::scoped_lock lock(shared_->mutex);
  shared_->fault = "the limits on processes and memory leave no thread to start a GPU with";
}

void DeviceSearch::consider(double seconds) {
  if (!shared_->request.list.is_automatic) return;
  if (seconds > seconds_for_gpu) start_search(GpuApi::cuda);
  if (seconds > seconds_for_opencl) start_search(GpuApi::opencl);
}

std::string DeviceSearch::reason(const std::vector<DeviceUse>& uses) const {
  if (!shared_->request.list.is_automatic) return shared_->request.list.reason;
  if (uses.size() > 1) return "each thread served whichever device paid, as timed during the run";
  if (!shared_->is_claimed[static_cast<int>(GpuApi::cuda)])
    return "too short a job to start a GPU for";
  const std::vector<PoolDevice> devices = shared_->pool.devices();
  if (devices.size() > 1 && !devices.back().failure.empty()) {
    return fmt::format("{} failed earlier: {}", devices.back().name, devices.back().failure);
  }
  const std::scoped_lock lock(shared_->mutex);
  if (!shared_->fault.empty()) return shared_->fault;
  if (shared_->why_none.empty()) return "the job ended before a GPU was ready";
  return devices.size() == 1 ? shared_->why_none : "no GPU had the plan before the job ended";
}

bool gpus_are_starting() { return searching_process == getpid() && searches > 0; }

void wait_for_starting_gpus() {
  while (gpus_are_starting()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

}  // namespace ringsum
