// The energy meter, on a made-up sysfs tree and a stand-in for NVML.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>

#include "energy/meter.hpp"
#include "engine/devices.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

class Meter : public testing::Test {
 protected:
  static constexpr uint64_t range = 100'000'000;

  ~Meter() override { fs::remove_all(sources.sysfs); }

  // Whole or not at all, as a reader of sysfs sees it.
  template <class Value>
  void put(const fs::path& name, const Value& value) const {
    fs::create_directories((sources.sysfs / name).parent_path());
    std::ofstream(sources.sysfs / "next") << value << '\n';
    fs::rename(sources.sysfs / "next", sources.sysfs / name);
  }

  void set_zone(const std::string& id, const char* name, uint64_t microjoules) const {
    const fs::path zone = "class/powercap/" + id;
    put(zone / "name", name);
    put(zone / "max_energy_range_uj", range);
    put(zone / "energy_uj", microjoules);
  }

  static Gpu card(GpuApi api, const char* pci_address) {
    Gpu gpu;
    gpu.api = api;
    gpu.pci_address = pci_address;
    return gpu;
  }

  template <class Value>
  static std::atomic<Value>& fake(const char* name) {
    return *static_cast<std::atomic<Value>*>(dlsym(dlopen(FAKE_NVML, RTLD_NOW), name));
  }

  // So that reading a counter is a small part of the run, however busy the machine.
  static Energy read_when_measured(const EnergyMeter& meter) {
    for (int attempt = 0; attempt < 1000; ++attempt) {
      usleep(10'000);
      const auto is_short = [](const EnergyPart& part) {
        return part.not_measured.ends_with("so short a run");
      };
      if (std::ranges::none_of(meter.read().parts, is_short)) break;
    }
    return meter.read();
  }

  std::string why_card_is_not_measured(const char* pci_address) const {
    EnergyMeter meter(sources);
    meter.watch(card(GpuApi::cuda, pci_address));
    meter.restart();
    return read_when_measured(meter).parts.back().not_measured;
  }

  EnergySources sources = {
      .sysfs = fs::temp_directory_path() / ("ringsum-sysfs-" + std::to_string(getpid())),
      .nvml = FAKE_NVML};
};

TEST_F(Meter, AddsPackagesAndMemoryButNotTheZonesThatOverlapThem) {
  const auto set_all = [&](uint64_t joules) {
    set_zone("intel-rapl:0", "package-0", 1'000'000 * joules);
    set_zone("intel-rapl:0:0", "core", 900'000 * joules);
    set_zone("intel-rapl:1", "package-1", 2'000'000 * joules);
    set_zone("intel-rapl:1:0", "dram", 500'000 * joules);
    set_zone("intel-rapl:2", "psys", 9'000'000 * joules);
    set_zone("intel-rapl-mmio:0", "package-0", 1'000'000 * joules);
  };
  set_all(1);
  const EnergyMeter meter(sources);
  set_all(5);
  const Energy energy = read_when_measured(meter);
  ASSERT_EQ(energy.parts.size(), 3);
  EXPECT_EQ(energy.parts[2].part, "package-1 memory");
  EXPECT_DOUBLE_EQ(energy.parts[2].joules, 2);
  EXPECT_DOUBLE_EQ(energy.joules().value_or(0), 4 + 8 + 2);
}

TEST_F(Meter, FollowsACounterThroughSeveralWrapsWithoutBeingAsked) {
  set_zone("intel-rapl:0", "package-0", 90'000'000);
  sources.poll_interval = std::chrono::milliseconds(1);
  const EnergyMeter meter(sources);
  for (const uint64_t joules : {60, 30, 20}) {
    const fs::path counter = "class/powercap/intel-rapl:0/energy_uj";
    put(counter, joules * 1'000'000);
    const int events = inotify_init();
    inotify_add_watch(events, (sources.sysfs / counter).c_str(), IN_CLOSE_NOWRITE);
    inotify_event was_read{};
    ASSERT_GT(read(events, &was_read, sizeof was_read), 0);
    close(events);
  }
  EXPECT_DOUBLE_EQ(read_when_measured(meter).joules().value_or(0), 70 + 70 + 90);
}

TEST_F(Meter, SaysWhyProcessorsAreNotMeasured) {
  EXPECT_TRUE(EnergyMeter(sources).read().parts.at(0).not_measured.ends_with("no RAPL counters"));

  set_zone("intel-rapl:0", "package-0", 5);
  const EnergyMeter meter(sources);
  EXPECT_EQ(read_when_measured(meter).parts.at(0).not_measured, "its counter did not advance");
  fs::remove(sources.sysfs / "class/powercap/intel-rapl:0/energy_uj");
  EXPECT_TRUE(meter.read().parts.at(0).not_measured.ends_with("No such file or directory"));
  EXPECT_FALSE(meter.read().joules());
}

TEST_F(Meter, CountsACardOnceUnderTwoNames) {
  EnergyMeter meter(sources);
  meter.watch(card(GpuApi::cuda, "0000:3b:00.0"));
  meter.watch(card(GpuApi::opencl, "0000:3b:00.0"));
  Gpu processor = card(GpuApi::opencl, "");
  processor.is_processor = true;
  meter.watch(processor);
  meter.restart();
  fake<unsigned long long>("fake_millijoules") += 2500;
  const Energy energy = read_when_measured(meter);
  ASSERT_EQ(energy.parts.size(), 2);
  EXPECT_EQ(energy.parts[1].part, "cuda:0");
  EXPECT_DOUBLE_EQ(energy.joules().value_or(0), 2.5);
}

TEST_F(Meter, FindsACardByUuidAndGivesASliceNoneOfItsCardsEnergy) {
  EnergyMeter meter(sources);
  Gpu whole = card(GpuApi::cuda, "");
  whole.uuid = "1a";
  Gpu slice = card(GpuApi::cuda, "0000:3b:00.0");
  slice.index = 1;
  slice.uuid = "2b";
  meter.watch(whole);
  meter.watch(slice);
  meter.restart();
  fake<unsigned long long>("fake_millijoules") += 2500;
  const Energy energy = read_when_measured(meter);
  EXPECT_TRUE(energy.parts.at(2).not_measured.starts_with("it is a MIG slice"));
  EXPECT_DOUBLE_EQ(energy.joules().value_or(0), 2.5);
}

TEST_F(Meter, SaysWhyACardIsNotMeasured) {
  EXPECT_TRUE(why_card_is_not_measured("0000:5e:00.0").ends_with("energy: Not Supported"));
  EXPECT_TRUE(why_card_is_not_measured("0000:01:00.0").ends_with("the card: Not Found"));
  EXPECT_EQ(why_card_is_not_measured(""), "its driver gives no UUID or PCI address");
  sources.nvml = "libabsent-nvml.so";
  EXPECT_TRUE(why_card_is_not_measured("0000:3b:00.0").starts_with("libabsent-nvml.so"));
  put("bus/pci/devices/0000:3b:00.0/vendor", "0x1002");
  EXPECT_EQ(why_card_is_not_measured("0000:3b:00.0"), "it is not an NVIDIA card");
}

TEST_F(Meter, NeitherWaitsForNvmlNorReportsPartOfARun) {
  fake<bool>("fake_start_hangs") = true;
  EnergyMeter(sources).watch(card(GpuApi::cuda, "0000:3b:00.0"));
  EnergyMeter meter(sources);
  meter.watch(card(GpuApi::cuda, "0000:3b:00.0"));
  EXPECT_EQ(meter.read().parts.back().not_measured, "the run ended before NVML had started");
  EXPECT_TRUE(energy_counters_are_starting());

  usleep(200'000);
  fake<bool>("fake_start_hangs") = false;
  while (energy_counters_are_starting()) usleep(1000);
  fake<unsigned long long>("fake_millijoules") += 2500;
  EXPECT_TRUE(meter.read().parts.back().not_measured.ends_with("too much of so short a run"));
}

}  // namespace
}  // namespace ringsum
