#include <gtest/gtest.h>

#include "ringsum/error.hpp"
#include "schedule/device_list.hpp"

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

std::string names_of(const std::vector<Gpu>& gpus) {
  std::string names;
  for (const Gpu& each : gpus) names += each.name() + " ";
  return names;
}

TEST(DeviceList, TakesOpenclForACardThatCudaCannotRun) {
  GpuList cuda = {{gpu(GpuApi::cuda, 0, "0000:3b:00.0"), gpu(GpuApi::cuda, 1, "0000:af:00.0")}, ""};
  cuda.gpus[0].why_unusable = "it is too old";
  const GpuList opencl = {
      {gpu(GpuApi::opencl, 0, "0000:3b:00.0"), gpu(GpuApi::opencl, 1, "0000:af:00.0")}, ""};
  EXPECT_EQ(names_of(automatic_gpus(cuda, opencl)), "cuda:1 opencl:0 ");
  EXPECT_EQ(why_passed_over(cuda.gpus[0], cuda, opencl), "it is too old");
  EXPECT_EQ(why_passed_over(opencl.gpus[0], cuda, opencl), "");
  EXPECT_EQ(why_passed_over(opencl.gpus[1], cuda, opencl), "it is the same card as cuda:1");
  EXPECT_EQ(names_of(named_gpus({{GpuApi::cuda, {}}}, cuda, opencl)), "cuda:1 ");
  EXPECT_THROW(start_gpu(cuda.gpus[0]), DeviceError);
}

TEST(DeviceList, TellsSlicesApartAndCountsACardOnceUnderTwoDrivers) {
  const auto offer = [](int index, int platform, const char* address, const char* uuid) {
    Gpu found = gpu(GpuApi::opencl, index, address);
    found.platform = platform;
    found.uuid = uuid;
    return found;
  };
  const GpuList opencl = {{offer(0, 0, "0000:3b:00.0", "a"), offer(1, 0, "0000:3b:00.0", "b"),
                           offer(2, 1, "0000:af:00.0", "c"), offer(3, 2, "", "c"),
                           offer(4, 3, "0000:af:00.0", "d"), offer(5, 2, "", "e")},
                          ""};
  const std::string once = "opencl:0 opencl:1 opencl:2 opencl:5 ";
  EXPECT_EQ(names_of(automatic_gpus({}, opencl)), once);
  EXPECT_EQ(names_of(named_gpus({{GpuApi::opencl, {}}}, {}, opencl)), once);
}

}  // namespace
}  // namespace ringsum
