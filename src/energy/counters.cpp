#include "energy/counters.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <stdexcept>

namespace ringsum {
namespace {

namespace fs = std::filesystem;

constexpr const char* nvidia_vendor = "0x10de";

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

uint64_t read_count(const fs::path& file) {
  errno = 0;
  uint64_t count = 0;
  if (std::ifstream(file) >> count) return count;
  const std::string cause = errno != 0 ? std::generic_category().message(errno) : "not a number";
  throw std::runtime_error(fmt::format("cannot read {}: {}", file.string(), cause));
}

EnergyCounter rapl_counter(const fs::path& zone, std::string part) {
  uint64_t range = 0;
  std::ifstream(zone / "max_energy_range_uj") >> range;
  return {std::move(part), [file = zone / "energy_uj"] { return read_count(file); }, 1e-6, range};
}

template <class Signature>
Signature* nvml_function(void* library, const char* name) {
  void* const function = dlsym(library, name);
  if (function == nullptr) throw std::runtime_error(fmt::format("this NVML lacks {}", name));
  return reinterpret_cast<Signature*>(function);
}

}  // namespace

// Zones are named intel-rapl:PACKAGE and intel-rapl:PACKAGE:PART, on AMD processors too. A package
// includes its cores and graphics but not its memory, and "psys" overlaps them all.
std::vector<EnergyCounter> rapl_counters(const fs::path& sysfs) {
  const fs::path folder = sysfs / "class/powercap";
  std::vector<EnergyCounter> counters;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    const fs::path& zone = entry.path();
    const std::string id = zone.filename();
    if (!id.starts_with("intel-rapl:")) continue;
    const std::string name = first_word(zone / "name");
    if (name.starts_with("package")) counters.push_back(rapl_counter(zone, name));
    if (name == "dram") {
      const std::string package = first_word(folder / id.substr(0, id.rfind(':')) / "name");
      counters.push_back(rapl_counter(zone, package + " memory"));
    }
  }
  if (counters.empty()) throw std::runtime_error(folder.string() + " has no RAPL counters");
  std::ranges::sort(counters, {}, &EnergyCounter::part);
  return counters;
}

EnergyCounter nvml_counter(const fs::path& sysfs, const std::string& library,
                           const std::string& pci_address, const std::string& uuid) {
  const std::string vendor = first_word(sysfs / "bus/pci/devices" / pci_address / "vendor");
  if (!vendor.empty() && vendor != nvidia_vendor) {
    throw std::runtime_error("it is not an NVIDIA card");
  }
  if (pci_address.empty() && uuid.empty()) {
    throw std::runtime_error("its driver gives no UUID or PCI address");
  }
  // Never shut down or unloaded: that would only delay the exit.
  void* const nvml = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (nvml == nullptr) throw std::runtime_error(dlerror());
  const auto explain = nvml_function<const char*(int)>(nvml, "nvmlErrorString");
  const auto check = [explain](int status, const char* what) {
    if (status != 0) throw std::runtime_error(fmt::format("NVML {}: {}", what, explain(status)));
  };
  const auto find_card = nvml_function<int(const char*, void**)>(
      nvml, uuid.empty() ? "nvmlDeviceGetHandleByPciBusId_v2" : "nvmlDeviceGetHandleByUUID");
  const auto total_energy =
      nvml_function<int(void*, unsigned long long*)>(nvml, "nvmlDeviceGetTotalEnergyConsumption");

  check(nvml_function<int()>(nvml, "nvmlInit_v2")(), "does not start");
  void* card = nullptr;
  const std::string name = uuid.empty() ? pci_address : "GPU-" + uuid;
  const int status = find_card(name.c_str(), &card);
  if (status != 0 && !uuid.empty() && find_card(("MIG-" + uuid).c_str(), &card) == 0) {
    throw std::runtime_error("it is a MIG slice, and only the whole card's energy is counted");
  }
  check(status, "does not find the card");
  const auto read = [=]() -> uint64_t {
    unsigned long long millijoules = 0;
    check(total_energy(card, &millijoules), "cannot read the card's energy");
    return millijoules;
  };
  return {name, read, 1e-3, 0};
}

}  // namespace ringsum
