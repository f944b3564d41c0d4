// The kernels as nvcc compiled them.
#pragma once

namespace ringsum::gpu {

// For cudaLaunchKernel. `kernel` is a gpu::Kernel.
const void* cuda_kernel(int kernel);

}  // namespace ringsum::gpu
