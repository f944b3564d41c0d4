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

struct Gpu {
  int index = 0;
  std::string model;
  int64_t memory_bytes = 0;
};

struct GpuList {
  std::vector<Gpu> gpus;
  std::string why_none;  // no driver, no card, or a build without CUDA
};

// Never throws. Starts the driver, which can take a second.
GpuList find_cuda_gpus();

// Creates the card's context, so that the wait can overlap other set-up. Throws DeviceError.
void start_cuda_gpu(int index);

// Each worker reads frames and feeds the card, so it takes many to fill the bus. Throws
// DeviceError.
std::unique_ptr<Engine> open_cuda_engine(std::shared_ptr<const Plan> plan, int index, int threads);

}  // namespace ringsum
