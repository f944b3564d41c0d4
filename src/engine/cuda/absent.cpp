// CUDA's entry points in a build without nvcc.
#include "engine/cuda/card_memory.hpp"
#include "engine/gpu/device.hpp"

namespace ringsum::gpu {

constexpr const char* why_no_cuda = "this ringsum was built without CUDA";

GpuList find_cuda_gpus() { return {{}, why_no_cuda}; }

std::unique_ptr<Device> open_cuda_device(int /*index*/) { throw DeviceError(why_no_cuda); }

bool is_built_with_cuda() { return false; }

Whereabouts locate(const void*) { throw DeviceError(why_no_cuda); }
void wait_for_stream(Card) { throw DeviceError(why_no_cuda); }
void wait_for_all_streams(int) { throw DeviceError(why_no_cuda); }
std::shared_ptr<void> allocate_on_card(int, size_t) { throw DeviceError(why_no_cuda); }
void copy_pixels(const CardPixels&, void*) { throw DeviceError(why_no_cuda); }
void queue_pixels(const CardPixels&, const Narrowing&, void*, void*) {
  throw DeviceError(why_no_cuda);
}
void copy_rows_to_card(int, void*, size_t, const void*, size_t, size_t, size_t) {
  throw DeviceError(why_no_cuda);
}

void* KeptContext::current() { return nullptr; }
void KeptContext::make_current(void*) {}

}  // namespace ringsum::gpu
