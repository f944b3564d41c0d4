// Finding CUDA cards, and the engine on one of them. The runtime is linked statically and loads the
// driver itself, so the program starts on a machine that has none.
#include <algorithm>
#include <utility>

#include "engine/batch_rows.hpp"
#include "engine/cuda/cuda_worker.hpp"
#include "engine/cuda/device_plan.hpp"
#include "engine/cuda/runtime.hpp"
#include "engine/devices.hpp"

namespace ringsum {
namespace {

void start_cuda_gpu(int index) {
  cuda::check(cudaSetDevice(index), "choosing the GPU");
  cuda::check(cudaFree(nullptr), "starting the GPU");
}

class CudaEngine final : public Engine {
 public:
  CudaEngine(std::shared_ptr<const Plan> plan, int index, int threads)
      : plan_(std::move(plan)), index_(index), on_card_(*plan_, threads) {}

  std::string device() const override { return "cuda:" + std::to_string(index_); }
  std::string kernel() const override { return "cuda"; }

  // A worker reads nothing while it waits for a batch's end, so batches are long. A worker's sums
  // take up to 56 bytes for each bin of each row, which limits them for cakes.
  int64_t batch_rows() const override {
    const int64_t most = is_single_pass(plan_->recipe) ? 128 : 16;
    const int64_t rows = std::min(most, (int64_t{1} << 21) / plan_->bins());
    return std::max<int64_t>(rows / plan_->recipe.frames_per_row, 1);
  }

  std::unique_ptr<Worker> make_worker() const override {
    start_cuda_gpu(index_);
    return cuda::make_worker(*plan_, on_card_.view(), batch_rows());
  }

 private:
  std::shared_ptr<const Plan> plan_;
  int index_;
  cuda::DevicePlan on_card_;
};

}  // namespace

GpuList find_gpus(GpuApi api) {
  if (api != GpuApi::cuda) return {{}, "this ringsum was built without OpenCL"};
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return {{}, "no NVIDIA driver is installed"};
  }
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  GpuList list;
  for (int index = 0; index < count && status == cudaSuccess; ++index) {
    cudaDeviceProp properties{};
    status = cudaGetDeviceProperties(&properties, index);
    if (status != cudaSuccess) break;
    list.gpus.push_back(
        {api, index, properties.name, int64_t(properties.totalGlobalMem), "", false});
  }
  if (list.gpus.empty()) list.why_none = cudaGetErrorString(status);
  return list;
}

void start_gpu(const Gpu& gpu) { start_cuda_gpu(gpu.index); }

std::unique_ptr<Engine> open_gpu_engine(std::shared_ptr<const Plan> plan, const Gpu& gpu,
                                        int threads) {
  start_gpu(gpu);
  return std::make_unique<CudaEngine>(std::move(plan), gpu.index, threads);
}

}  // namespace ringsum
