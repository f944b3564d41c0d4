#include "engine/devices.hpp"
#include "engine/reference.hpp"
namespace ringsum {
std::vector<CpuKernel> cpu_kernels() { return {{"reference", true}}; }
std::unique_ptr<Engine> open_cpu_engine(std::shared_ptr<const Plan> plan, std::string_view, int) {
  return open_reference_engine(std::move(plan));
}
}  // namespace ringsum
