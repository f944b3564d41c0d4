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

struct StartedGpu {
  int64_t memory_bytes = 0;  // that it had free
  // The card's queues, with their pinned and work buffers, which all its engines share. They last
  // as long as this or one of those engines.
  std::shared_ptr<void> buffers;
};

// Creates the card's context, so that the wait can overlap other set-up. Throws DeviceError.
StartedGpu start_gpu(const Gpu& gpu);

// Each worker reads frames and feeds the card, so it takes many to fill the bus. Batches are cut
// and take turns so that this plan's weights and the card's buffers stay within `most_card_bytes`.
// Only what one row needs may exceed that. Throws DeviceError.
std::unique_ptr<Engine> open_gpu_engine(std::shared_ptr<const Plan> plan, const Gpu& gpu,
                                        int threads, int64_t most_card_bytes);

// A core's time for each pixel, roughly, where a plain pattern takes 1. It needs no weights, so
// that a GPU can start while they are built. Several reductions cost the most of any.
double cost_per_pixel(const Statistics& statistics, int64_t bins);

}  // namespace ringsum
