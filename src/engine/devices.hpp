// Finding the hardware, and opening an engine on it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/engine.hpp"
#include "plan/plan.hpp"

namespace ringsum {

struct CpuKernel {
  std::string name;
  bool runs_here = false;
};

// Fastest first, "reference" last.
std::vector<CpuKernel> cpu_kernels();

// An empty `kernel` picks the fastest. Throws InputError for one that is unknown or cannot run
// here. `threads` is for the set-up.
std::unique_ptr<Engine> open_cpu_engine(std::shared_ptr<const Plan> plan, std::string_view kernel,
                                        int threads);

enum class GpuApi { cuda, opencl };

struct Gpu {
  GpuApi api = GpuApi::cuda;
  int index = 0;
  std::string model;
  int64_t memory_bytes = 0;
  std::string pci_address;     // "0000:3b:00.0", the same through either API; empty if unknown
  bool is_processor = false;   // an OpenCL device that runs on the CPU's own cores
  std::string uuid{};          // as 8-4-4-4-12 digits, each MIG slice its own; empty if unknown
  int platform = 0;            // which of OpenCL's drivers offers it
  std::string why_unusable{};  // of a card that CUDA lists but has no code for

  std::string name() const {
    return (api == GpuApi::cuda ? "cuda:" : "opencl:") + std::to_string(index);
  }
};

// Whether both are known to be one card, or one slice of it. Where drivers disagree or say nothing,
// they are taken to be: counting a card twice is the greater harm.
inline bool is_same_card(const Gpu& one, const Gpu& other) {
  if (one.api == other.api && one.index == other.index) return true;
  const bool have_uuids = !one.uuid.empty() && !other.uuid.empty();
  const bool have_addresses = !one.pci_address.empty() && !other.pci_address.empty();
  const bool share_uuid = have_uuids && one.uuid == other.uuid;
  const bool share_address = have_addresses && one.pci_address == other.pci_address;
  // Slices of one card (MIG) share its address.
  if (one.api == other.api && one.platform == other.platform) {
    return share_uuid && (share_address || !have_addresses);
  }
  // Two vendors' drivers need not give a card the same UUID.
  if (have_uuids || have_addresses) return share_uuid || share_address;
  return one.model == other.model;
}

struct GpuList {
  std::vector<Gpu> gpus;
  std::string why_none;  // no driver, no card, or a build without that engine
};

// Never throws. Starts the driver, which can take a second.
GpuList find_gpus(GpuApi api);

// Creates the card's context, so that the wait can overlap other set-up. Throws DeviceError.
void start_gpu(const Gpu& gpu);

// Each worker reads frames and feeds the card, so it takes many to fill the bus. A card can be
// opened more than once. Throws DeviceError.
std::unique_ptr<Engine> open_gpu_engine(std::shared_ptr<const Plan> plan, const Gpu& gpu,
                                        int threads);

}  // namespace ringsum
