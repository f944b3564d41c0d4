// OpenCL, loaded at run time, and the devices that it offers.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <string>
#include <string_view>
#include <vector>

namespace ringsum::gpu {

#define RINGSUM_OPENCL_FUNCTIONS(X) \
  X(clBuildProgram)                 \
  X(clCreateBuffer)                 \
  X(clCreateCommandQueue)           \
  X(clCreateContext)                \
  X(clCreateKernel)                 \
  X(clCreateProgramWithSource)      \
  X(clEnqueueFillBuffer)            \
  X(clEnqueueMapBuffer)             \
  X(clEnqueueMarkerWithWaitList)    \
  X(clEnqueueNDRangeKernel)         \
  X(clEnqueueReadBuffer)            \
  X(clEnqueueUnmapMemObject)        \
  X(clEnqueueWriteBuffer)           \
  X(clFinish)                       \
  X(clFlush)                        \
  X(clGetDeviceIDs)                 \
  X(clGetDeviceInfo)                \
  X(clGetEventInfo)                 \
  X(clGetPlatformIDs)               \
  X(clGetProgramBuildInfo)          \
  X(clReleaseCommandQueue)          \
  X(clReleaseContext)               \
  X(clReleaseEvent)                 \
  X(clReleaseKernel)                \
  X(clReleaseMemObject)             \
  X(clReleaseProgram)               \
  X(clSetKernelArg)                 \
  X(clWaitForEvents)

struct Opencl {
#define RINGSUM_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  RINGSUM_OPENCL_FUNCTIONS(RINGSUM_MEMBER)
#undef RINGSUM_MEMBER
};

// All of these throw DeviceError.
const Opencl& opencl();
void check_opencl(cl_int status, const char* doing);

// GPUs come before processors.
const std::vector<cl_device_id>& opencl_devices();
bool is_processor(cl_device_id device);
bool has_extension(cl_device_id device, std::string_view name);

// Zero if the device does not say.
template <class T>
T device_property(cl_device_id device, cl_device_info name) {
  T value{};
  const cl_int status = opencl().clGetDeviceInfo(device, name, sizeof value, &value, nullptr);
  return status == CL_SUCCESS ? value : T{};
}

}  // namespace ringsum::gpu
