// CUDA's entry points in a build without nvcc.
#include "engine/gpu/device.hpp"

namespace ringsum::gpu {

constexpr const char* why_no_cuda = "this ringsum was built without CUDA";

GpuList find_cuda_gpus() { return {{}, why_no_cuda}; }

std::unique_ptr<Device> open_cuda_device(int /*index*/) { throw DeviceError(why_no_cuda); }

}  // namespace ringsum::gpu
