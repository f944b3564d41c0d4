// Finding and starting GPUs, through either API.
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>

#include "engine/devices.hpp"
#include "engine/gpu/workspace.hpp"

namespace ringsum {
namespace gpu {
namespace {

std::atomic<pid_t> driver_owner = 0;
std::atomic<int> claims = 0;  // searches under way or successful, and devices started

void claim_drivers() {
  refuse_if_forked();
  driver_owner = getpid();
  ++claims;
}

GpuList list_gpus(GpuApi api) try {
  return api == GpuApi::cuda ? find_cuda_gpus() : find_opencl_gpus();
} catch (const DeviceError& error) {
  return {{}, error.what()};
}

struct Started {
  std::mutex mutex;  // held while it starts, which other devices need not wait for
  std::unique_ptr<Device> device;
  std::weak_ptr<WorkspacePool> pool;
};

Started& entry_for(const Gpu& gpu) {
  static std::mutex mutex;
  // Never destroyed: at exit the drivers may be gone, or one may still be starting.
  static auto& devices = *new std::map<std::string, Started>;
  const std::scoped_lock lock(mutex);
  return devices[gpu.name()];
}

}  // namespace

bool is_forked() { return claims > 0 && driver_owner != getpid(); }

void refuse_if_forked() {
  if (!is_forked()) return;
  throw DeviceError(
      "GPU drivers do not survive fork(), and this process was forked after one was started; "
      "start workers with spawn or forkserver, or fork before a GPU is used");
}

std::string pci_address(unsigned domain, unsigned bus, unsigned device, unsigned function) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
}

std::string uuid_text(const std::array<uint8_t, 16>& bytes) {
  if (bytes == std::array<uint8_t, 16>{}) return "";
  std::string text;
  for (const uint8_t byte : bytes) text += fmt::format("{:02x}", byte);
  for (const size_t at : {8, 13, 18, 23}) text.insert(at, 1, '-');
  return text;
}

const Device& start_device(const Gpu& gpu) {
  if (!gpu.why_unusable.empty()) throw DeviceError(gpu.why_unusable);
  claim_drivers();
  Started& started = entry_for(gpu);
  const std::scoped_lock lock(started.mutex);
  if (!started.device) {
    started.device =
        gpu.api == GpuApi::cuda ? open_cuda_device(gpu.index) : open_opencl_device(gpu.index);
  }
  return *started.device;
}

namespace {

std::shared_ptr<WorkspacePool> pool_of(const Gpu& gpu) {
  const Device& device = start_device(gpu);
  Started& started = entry_for(gpu);
  const std::scoped_lock lock(started.mutex);
  std::shared_ptr<WorkspacePool> pool = started.pool.lock();
  if (!pool) started.pool = pool = std::make_shared<WorkspacePool>(device);
  return pool;
}

}  // namespace
}  // namespace gpu

GpuList find_gpus(GpuApi api) try {
  gpu::claim_drivers();
  GpuList found = gpu::list_gpus(api);
  if (found.gpus.empty()) --gpu::claims;
  return found;
} catch (const DeviceError& error) {
  return {{}, error.what()};
}

StartedGpu start_gpu(const Gpu& gpu) {
  const std::shared_ptr<gpu::WorkspacePool> pool = gpu::pool_of(gpu);
  return {int64_t(pool->device().memory_bytes()), pool};
}

std::unique_ptr<Engine> open_gpu_engine(std::shared_ptr<const Plan> plan, const Gpu& gpu,
                                        int threads, int64_t most_card_bytes) {
  return gpu::open_engine(std::move(plan), gpu::pool_of(gpu), gpu.name(), threads, most_card_bytes);
}

}  // namespace ringsum
