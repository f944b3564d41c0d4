#include <gtest/gtest.h>

#include "common/error.hpp"
#include "pipeline/device_list.hpp"

namespace ringsum {
namespace {

Gpu gpu(GpuApi api, int index, const std::string& address, bool is_processor = false) {
  Gpu found;
  found.api = api;
  found.index = index;
  found.model = "at " + address;
  found.pci_address = address;
  found.is_processor = is_processor;
  return found;
}

TEST(DeviceList, CountsEachCardOnceUnlessItIsNamedTwice) {
  const GpuList cuda = {{gpu(GpuApi::cuda, 0, "0000:3b:00.0")}, ""};
  const GpuList opencl = {{gpu(GpuApi::opencl, 0, "", true), gpu(GpuApi::opencl, 1, "0000:3b:00.0"),
                           gpu(GpuApi::opencl, 2, "0000:af:00.0")},
                          ""};
  const auto chosen = [&](const std::vector<std::string>& words) {
    Options options;
    options.devices = words;
    const DeviceList list = read_device_list(options);
    std::string names;
    for (const Gpu& gpu :
         list.is_automatic ? automatic_gpus(cuda, opencl) : named_gpus(list.gpus, cuda, opencl)) {
      names += gpu.name() + " ";
    }
    return names;
  };
  EXPECT_EQ(chosen({"auto"}), "cuda:0 opencl:2 ");
  EXPECT_EQ(chosen({"opencl", "cuda"}), "cuda:0 opencl:2 ");
  EXPECT_EQ(chosen({"opencl"}), "opencl:1 opencl:2 ");
  EXPECT_EQ(chosen({"cuda", "cuda:0"}), "cuda:0 ");
  EXPECT_EQ(chosen({"cuda:0", "cpu", "cuda:0", "opencl:0"}), "cuda:0 cuda:0 opencl:0 ");
  for (const char* word : {"opencl:3", "opencl:", "cuda:-1", "cuda:0x", "cudas", ""}) {
    EXPECT_THROW(chosen({word}), InputError) << word;
  }
}

}  // namespace
}  // namespace ringsum
