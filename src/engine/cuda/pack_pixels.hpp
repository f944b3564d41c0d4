// The kernel behind queue_pixels.
#pragma once

#include <cuda_runtime_api.h>

#include "engine/cuda/card_memory.hpp"

namespace ringsum::gpu {

// On the current card.
cudaError_t launch_pack(const CardPixels& pixels, const Narrowing& narrowing, void* to,
                        cudaStream_t stream);

}  // namespace ringsum::gpu
