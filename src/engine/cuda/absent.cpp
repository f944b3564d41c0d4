// The GPU entry points in a build without nvcc.
#include "engine/devices.hpp"

namespace ringsum {

constexpr const char* why_absent = "this ringsum was built without CUDA";

GpuList find_gpus(GpuApi /*api*/) { return {{}, why_absent}; }

void start_gpu(const Gpu& /*gpu*/) { throw DeviceError(why_absent); }

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real engine keeps the plan
std::unique_ptr<Engine> open_gpu_engine(std::shared_ptr<const Plan> /*plan*/, const Gpu& /*gpu*/,
                                        int /*threads*/) {
  throw DeviceError(why_absent);
}

}  // namespace ringsum
