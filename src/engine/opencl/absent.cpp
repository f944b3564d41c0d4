// OpenCL's entry points in a build without its headers.
#include "engine/gpu/device.hpp"

namespace ringsum::gpu {

constexpr const char* why_no_opencl = "this ringsum was built without OpenCL";

GpuList find_opencl_gpus() { return {{}, why_no_opencl}; }

std::unique_ptr<Device> open_opencl_device(int /*index*/, OpenclFeatures /*features*/) {
  throw DeviceError(why_no_opencl);
}

}  // namespace ringsum::gpu
