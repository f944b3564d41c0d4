// The CUDA engine's entry points in a build without nvcc.
#include "engine/devices.hpp"

namespace ringsum {

constexpr const char* why_absent = "this ringsum was built without CUDA";

GpuList find_cuda_gpus() { return {{}, why_absent}; }

void start_cuda_gpu(int /*index*/) { throw DeviceError(why_absent); }

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real engine keeps the plan
std::unique_ptr<Engine> open_cuda_engine(std::shared_ptr<const Plan> /*plan*/, int /*index*/,
                                         int /*threads*/) {
  throw DeviceError(why_absent);
}

}  // namespace ringsum
