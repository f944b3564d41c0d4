#include "schedule/device_choice.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <thread>

#include "common/error.hpp"
#include "common/parallel.hpp"
#include "common/threads.hpp"
#include "run/pipeline.hpp"

namespace ringsum {
namespace {

// A driver takes 0.2 s or more to start, and lengthens the exit. It is started once a rough
// estimate, or else the first batches, show this much work for the CPU.
constexpr double seconds_for_gpu = 0.3;
constexpr double pixels_per_core_second = 1.5e9;

// Loading OpenCL's drivers takes 0.1 s of a core even if they have nothing to add. That is put off
// until it is negligible, unless there is a GPU that CUDA does not know.
constexpr double seconds_for_opencl = 4;

bool shows_a_gpu() {
  const auto exists = [](const char* path) { return access(path, F_OK) == 0; };
  return std::ranges::any_of(
      std::array{"/dev/dri/renderD128", "/dev/kfd", "/dev/nvidiactl", "/dev/dxg"}, exists);
}

// Beside a plain 1D pattern.
double cost_per_pixel(const Options& options) {
  if (options.percentile) return 20;
  if (options.sigma_clip || options.sum > 1 || options.errors == ErrorModel::azimuthal) return 8;
  return options.azimuthal_bins > 0 ? 3 : 1;
}

// Searches outlive their pipelines. Those of a parent process do not go on in its child.
std::atomic<int> searches = 0;
std::atomic<pid_t> searching_process = 0;

std::atomic<bool> leaves_gpus_open = false;
std::atomic<std::shared_ptr<void>*> left_open = nullptr;

std::string unusable(const Gpu& gpu, const std::exception& error) {
  return fmt::format("{} cannot be used: {}", gpu.name(), error.what());
}

template <class Body>
void for_each_at_once(const std::vector<Gpu>& gpus, Body body) {
  parallel_for(std::ssize(gpus), static_cast<int>(gpus.size()),
               [&](int64_t at, int) { body(gpus[at], at); });
}

Member open_member(const std::shared_ptr<const Plan>& plan, const Gpu& gpu, int threads,
                   bool is_named) {
  Member member = {open_gpu_engine(plan, gpu, threads, start_gpu(gpu).memory_bytes / 2), is_named,
                   numa_node_of(gpu.pci_address).value_or(-1)};
  member.engine->prepare({plan->recipe.frames_per_row > 1});
  // Any CUDA card is worth trying with every thread at once. An OpenCL device may be far slower.
  if (gpu.api == GpuApi::cuda) member.pace.feeders = std::max(threads, 2);
  return member;
}

}  // namespace

// What the background shares with the pipeline.
struct DeviceChoice::Search {
  Search(int threads, std::optional<std::vector<Gpu>> allotted_gpus, GpuListener listener)
      : crew(threads), allotted(std::move(allotted_gpus)), on_start(std::move(listener)) {}

  void start(const Gpu& gpu) const {
    if (on_start) on_start(gpu);
    start_gpu(gpu);
  }

  // A card that fails to start through CUDA, as for want of code that its driver can load, may
  // still run through OpenCL.
  Gpu start_either_way(const Gpu& gpu) {
    try {
      start(gpu);
      return gpu;
    } catch (const DeviceError& error) {
      if (gpu.api != GpuApi::cuda) throw;
      for (const Gpu& other : find_gpus(GpuApi::opencl).gpus) {
        if (other.uuid.empty() ? !is_same_card(gpu, other) : other.uuid != gpu.uuid) continue;
        start(other);
        crew.leave_warning(
            fmt::format("{}; the card runs as {}", unusable(gpu, error), other.name()));
        return other;
      }
      throw;
    }
  }

  // Whether the caller is the first, and so has to look.
  bool claim(GpuApi api) { return !is_claimed[static_cast<int>(api)].exchange(true); }

  void look(GpuApi api) {
    std::string why = "none is left for this rank";
    if (allotted) {
      if (api == GpuApi::cuda) bring(*allotted);
    } else if (const GpuList cuda = find_gpus(GpuApi::cuda); api == GpuApi::cuda) {
      const std::vector<Gpu> usable = automatic_gpus(cuda, {});
      bring(usable);
      why = cuda.why_none;
      const bool needs_opencl =
          cuda.gpus.empty() ? shows_a_gpu() : usable.size() < cuda.gpus.size();
      if (needs_opencl && claim(GpuApi::opencl)) return look(GpuApi::opencl);
    } else {
      const GpuList opencl = find_gpus(GpuApi::opencl);
      std::vector<Gpu> others = automatic_gpus(cuda, opencl);
      std::erase_if(others, [](const Gpu& gpu) { return gpu.api == GpuApi::cuda; });
      bring(others);
      why = why_no_gpu(cuda, opencl);
    }
    const std::scoped_lock lock(mutex);
    why_none = "no GPU: " + why;
  }

  void bring(const std::vector<Gpu>& gpus) {
    for_each_at_once(gpus, [&](const Gpu& gpu, int64_t) {
      try {
        if (is_dismissed) return;
        const Gpu started = start_either_way(gpu);
        if (wait_for_plan()) crew.enlist(open_member(plan, started, crew.threads(), false));
      } catch (const std::exception& error) {
        crew.leave_warning(unusable(gpu, error));
        const std::scoped_lock lock(mutex);
        fault = unusable(gpu, error);
      }
    });
  }

  // Returns false if the pipeline is gone.
  bool wait_for_plan() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return plan || is_dismissed; });
    return !is_dismissed;
  }

  Crew crew;
  const std::optional<std::vector<Gpu>> allotted;
  const GpuListener on_start;
  std::array<std::atomic<bool>, 2> is_claimed = {};  // for each API
  std::atomic<bool> is_dismissed = false;

  std::mutex mutex;
  std::condition_variable changed;
  std::shared_ptr<const Plan> plan;
  std::string why_none;  // once a search has ended
  std::string fault;
};

DeviceChoice::DeviceChoice(const Options& options, int threads,
                           std::optional<std::vector<Gpu>> allotted, GpuListener on_start)
    : list_(read_device_list(options)),
      kernel_(options.kernel),
      cost_per_pixel_(cost_per_pixel(options)),
      search_(std::make_shared<Search>(threads, std::move(allotted), std::move(on_start))) {
  if (list_.gpus.empty()) return;
  // Deferred only if the system refuses a thread.
  named_ = std::async(std::launch::async | std::launch::deferred, [list = list_, search = search_] {
    std::vector<Gpu> gpus = search->allotted ? *search->allotted : find_listed_gpus(list);
    for_each_at_once(gpus, [&](const Gpu& gpu, int64_t) {
      try {
        search->start(gpu);
      } catch (const DeviceError& error) {
        throw InputError(unusable(gpu, error));
      }
    });
    return gpus;
  });
}

DeviceChoice::~DeviceChoice() {
  if (leaves_gpus_open && std::ranges::any_of(search_->crew.members(), &Member::is_gpu)) {
    left_open = new (std::nothrow) std::shared_ptr<void>(search_);
  }
  const std::scoped_lock lock(search_->mutex);
  search_->is_dismissed = true;
  search_->changed.notify_all();
}

void DeviceChoice::start_search(GpuApi api) {
  if (!search_->claim(api)) return;
  if (searching_process.exchange(getpid()) != getpid()) searches = 0;
  ++searches;
  std::jthread thread = try_thread([search = search_, api]() mutable {
    try {
      search->look(api);
    } catch (const std::exception& error) {
      search->crew.leave_warning(fmt::format("the search for GPUs failed: {}", error.what()));
    }
    search.reset();
    --searches;
  });
  if (thread.joinable()) return thread.detach();
  --searches;
  const std::scoped_lock lock(search_->mutex);
  search_->fault = "the limits on processes and memory leave no thread to start a GPU with";
}

void DeviceChoice::weigh_job(const Grouping& grouping, Shape frame) {
  if (!list_.is_automatic) return;
  const double pixels =
      static_cast<double>(grouping.frames()) * static_cast<double>(frame.pixels());
  const auto workers =
      static_cast<double>(std::min<int64_t>(search_->crew.threads(), grouping.rows()));
  const double seconds = pixels * cost_per_pixel_ / pixels_per_core_second / workers;
  if (seconds > seconds_for_gpu) start_search(GpuApi::cuda);
}

Crew& DeviceChoice::open(const std::shared_ptr<const Plan>& plan) {
  Crew& crew = search_->crew;
  const auto open_cpu = [plan, kernel = kernel_, threads = crew.threads()] {
    auto engine = open_cpu_engine(plan, kernel, threads);
    engine->prepare({plan->recipe.frames_per_row > 1});
    return engine;
  };
  if (list_.has_cpu) {
    crew.enlist({open_cpu(), !list_.is_automatic});
  } else {
    crew.hooks.open_spare = open_cpu;
  }
  crew.hooks.find_topology = find_allowed_topology;
  // A plan does not depend on who builds it, so the copy gives the same bits.
  crew.hooks.open_cpu_copy = [plan, kernel = kernel_](int threads) {
    return open_cpu_engine(build_plan(plan->recipe, threads), kernel, threads);
  };
  if (list_.is_automatic) {
    crew.hooks.on_workload = [this](double seconds) {
      if (seconds > seconds_for_gpu) start_search(GpuApi::cuda);
      if (seconds > seconds_for_opencl) start_search(GpuApi::opencl);
    };
  }
  if (named_.valid()) {
    const std::vector<Gpu> gpus = named_.get();
    std::vector<Member> members(gpus.size());
    for_each_at_once(gpus, [&](const Gpu& gpu, int64_t at) {
      try {
        members[at] = open_member(plan, gpu, crew.threads(), true);
      } catch (const std::runtime_error& error) {
        throw InputError(unusable(gpu, error));
      }
    });
    for (Member& member : members) crew.enlist(std::move(member));
  }
  const std::scoped_lock lock(search_->mutex);
  search_->plan = plan;
  search_->changed.notify_all();
  return crew;
}

std::string DeviceChoice::reason(const std::vector<DeviceUse>& uses) const {
  if (!list_.is_automatic) return list_.reason;
  if (uses.size() > 1) return "each thread served whichever device paid, as timed during the run";
  const std::scoped_lock lock(search_->mutex);
  if (!search_->is_claimed[static_cast<int>(GpuApi::cuda)])
    return "too short a job to start a GPU for";
  const std::vector<Member> members = search_->crew.members();
  if (members.size() > 1 && !members.back().failure.empty()) {
    return fmt::format("{} failed earlier: {}", members.back().engine->device(),
                       members.back().failure);
  }
  if (!search_->fault.empty()) return search_->fault;
  if (!search_->why_none.empty() && members.size() == 1) return search_->why_none;
  return "the job ended before a GPU was ready";
}

bool gpus_are_starting() { return searching_process == getpid() && searches > 0; }

void leave_gpus_open() { leaves_gpus_open = true; }

bool gpus_were_left_open() { return left_open != nullptr; }

void wait_for_starting_gpus() {
  while (gpus_are_starting()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

}  // namespace ringsum
