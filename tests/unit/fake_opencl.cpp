// Stands in for libOpenCL.so.1, and only lists devices: two drivers, of which the first offers two
// slices of one card and a second card, and the second offers that second card again.
#include <array>
#include <cstdint>
#include <cstring>

namespace {

struct FakeDevice {
  const char* name;
  const char* extensions;
  uint8_t uuid;  // its last byte
  uint32_t bus;
  int driver;
};

constexpr const char* both = "cl_khr_device_uuid cl_khr_pci_bus_info";
FakeDevice devices[] = {{"slice", both, 1, 0x3b, 0},
                        {"slice", both, 2, 0x3b, 0},
                        {"card", both, 3, 0x5e, 0},
                        {"card by another name", "cl_khr_device_uuid", 3, 0, 1}};
int drivers[] = {0, 1};

}  // namespace

extern "C" {

int clGetPlatformIDs(uint32_t, int** platforms, uint32_t* count) {
  for (*count = 0; *count < 2; ++*count) platforms[*count] = &drivers[*count];
  return 0;
}

int clGetDeviceIDs(const int* platform, uint64_t, uint32_t, FakeDevice** found, uint32_t* count) {
  *count = 0;
  for (FakeDevice& device : devices) {
    if (device.driver == *platform) found[(*count)++] = &device;
  }
  return 0;
}

int clGetDeviceInfo(const FakeDevice* device, uint32_t query, size_t capacity, void* out,
                    size_t* size) {
  const auto give = [&](const void* value, size_t bytes) {
    if (size != nullptr) *size = bytes;
    if (out != nullptr && capacity < bytes) return -30;
    if (out != nullptr) std::memcpy(out, value, bytes);
    return 0;
  };
  const int* const platform = &drivers[device->driver];
  const std::array<uint32_t, 4> address = {0, device->bus, 0, 0};
  std::array<uint8_t, 16> uuid = {0xab};
  uuid.back() = device->uuid;
  if (query == 0x102B) return give(device->name, std::strlen(device->name) + 1);
  if (query == 0x1030) return give(device->extensions, std::strlen(device->extensions) + 1);
  if (query == 0x1031) return give(&platform, sizeof platform);
  if (query == 0x106A) return give(uuid.data(), sizeof uuid);
  if (query == 0x410F) return give(address.data(), sizeof address);
  return -30;
}

// They have to be there, and are not called.
void clBuildProgram() {}
void clCreateBuffer() {}
void clCreateCommandQueue() {}
void clCreateContext() {}
void clCreateKernel() {}
void clCreateProgramWithSource() {}
void clEnqueueFillBuffer() {}
void clEnqueueMapBuffer() {}
void clEnqueueMarkerWithWaitList() {}
void clEnqueueNDRangeKernel() {}
void clEnqueueReadBuffer() {}
void clEnqueueUnmapMemObject() {}
void clEnqueueWriteBuffer() {}
void clFinish() {}
void clFlush() {}
void clGetEventInfo() {}
void clGetProgramBuildInfo() {}
void clReleaseCommandQueue() {}
void clReleaseContext() {}
void clReleaseEvent() {}
void clReleaseKernel() {}
void clReleaseMemObject() {}
void clReleaseProgram() {}
void clSetKernelArg() {}
void clWaitForEvents() {}
}
