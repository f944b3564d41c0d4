// The hardware's energy counters: RAPL for processors and their memory, NVML for NVIDIA cards.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace ringsum {

struct EnergyCounter {
  std::string part;
  std::function<uint64_t()> read;  // throws std::runtime_error
  double joules_per_count = 0;
  uint64_t range = 0;  // it starts again from 0 here; 0 if it never does
};

// One for each processor package and its memory. Throws std::runtime_error if there are none.
std::vector<EnergyCounter> rapl_counters(const std::filesystem::path& sysfs);

// Loads and starts `library`, which can take a second. The card is found by its UUID, or without
// one by its address. Throws std::runtime_error.
EnergyCounter nvml_counter(const std::filesystem::path& sysfs, const std::string& library,
                           const std::string& pci_address, const std::string& uuid);

}  // namespace ringsum
