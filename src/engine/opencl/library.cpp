#include "engine/opencl/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "engine/gpu/device.hpp"

namespace ringsum::gpu {
namespace {

Opencl load() {
  void* const library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw DeviceError("libOpenCL.so.1 is not installed");
  const auto find = [&](const char* name) {
    void* const function = dlsym(library, name);
    if (function == nullptr) throw DeviceError("libOpenCL.so.1 is older than OpenCL 1.2");
    return function;
  };
#define RINGSUM_FIND(name) reinterpret_cast<decltype(&::name)>(find(#name)),
  return {RINGSUM_OPENCL_FUNCTIONS(RINGSUM_FIND)};
#undef RINGSUM_FIND
}

std::string device_text(cl_device_id device, cl_device_info name) {
  size_t size = 0;
  opencl().clGetDeviceInfo(device, name, 0, nullptr, &size);
  std::vector<char> text(size + 1);
  opencl().clGetDeviceInfo(device, name, size, text.data(), nullptr);
  return text.data();
}

// Both calls fail where there is nothing to list.
std::vector<cl_device_id> list_devices() {
  constexpr cl_uint most = 64;
  std::array<cl_platform_id, most> platforms{};
  cl_uint count = 0;
  if (opencl().clGetPlatformIDs(most, platforms.data(), &count) != CL_SUCCESS) return {};
  std::vector<cl_device_id> all;
  for (cl_platform_id platform : std::span(platforms).first(std::min(count, most))) {
    std::array<cl_device_id, most> devices{};
    cl_uint found = 0;
    if (opencl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU, most,
                                devices.data(), &found) == CL_SUCCESS) {
      all.insert(all.end(), devices.begin(), devices.begin() + std::min(found, most));
    }
  }
  std::ranges::stable_sort(all, {}, is_processor);
  return all;
}

std::string opencl_uuid(cl_device_id device) {
  constexpr cl_device_info uuid_query = 0x106A;  // CL_DEVICE_UUID_KHR
  if (!has_extension(device, "cl_khr_device_uuid")) return "";
  return uuid_text(device_property<std::array<uint8_t, 16>>(device, uuid_query));
}

// The numbers of the queries are those of the three extensions.
std::string address_of(cl_device_id device) {
  if (has_extension(device, "cl_khr_pci_bus_info")) {
    const auto place = device_property<std::array<cl_uint, 4>>(device, 0x410F);
    return pci_address(place[0], place[1], place[2], place[3]);
  }
  if (has_extension(device, "cl_nv_device_attribute_query")) {
    const auto slot = device_property<cl_uint>(device, 0x4009);
    return pci_address(device_property<cl_uint>(device, 0x400A),
                       device_property<cl_uint>(device, 0x4008), slot >> 3, slot & 7);
  }
  if (has_extension(device, "cl_amd_device_attribute_query")) {
    const auto topology = device_property<std::array<cl_uchar, 24>>(device, 0x4037);
    if (topology[0] == 1) return pci_address(0, topology[21], topology[22], topology[23]);
  }
  return "";
}

}  // namespace

const Opencl& opencl() {
  static const Opencl functions = load();
  return functions;
}

void check_opencl(cl_int status, const char* doing) {
  if (status == CL_SUCCESS) return;
  const bool is_memory = status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                         status == CL_OUT_OF_HOST_MEMORY || status == CL_INVALID_BUFFER_SIZE;
  throw DeviceError(
      fmt::format("{}: OpenCL error {}{}", doing, status, is_memory ? ", out of memory" : ""));
}

const std::vector<cl_device_id>& opencl_devices() {
  static const auto& devices = *new std::vector(list_devices());  // may be needed during exit
  return devices;
}

bool is_processor(cl_device_id device) {
  return (device_property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
}

bool has_extension(cl_device_id device, std::string_view name) {
  const std::string all = fmt::format(" {} ", device_text(device, CL_DEVICE_EXTENSIONS));
  return all.find(fmt::format(" {} ", name)) != std::string::npos;
}

GpuList find_opencl_gpus() {
  GpuList list;
  std::map<void*, int> platforms;
  for (cl_device_id device : opencl_devices()) {
    const int platform =
        platforms.emplace(device_property<void*>(device, CL_DEVICE_PLATFORM), platforms.size())
            .first->second;
    list.gpus.push_back({GpuApi::opencl, int(list.gpus.size()), device_text(device, CL_DEVICE_NAME),
                         int64_t(device_property<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)),
                         address_of(device), is_processor(device), opencl_uuid(device), platform});
  }
  if (list.gpus.empty()) list.why_none = "no OpenCL driver offers a device";
  return list;
}

}  // namespace ringsum::gpu
