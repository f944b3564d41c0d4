// The runtime is linked statically, but shares each card's primary context with the caller's own.
#include "engine/cuda/card_memory.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <atomic>
#include <mutex>
#include <utility>

#include "common/fork_locks.hpp"
#include "engine/cuda/pack_pixels.hpp"
#include "engine/gpu/device.hpp"

namespace ringsum::gpu {
namespace {

void require(cudaError_t status, const char* doing) {
  if (status != cudaSuccess) {
    throw DeviceError(fmt::format("{}: {}", doing, cudaGetErrorString(status)));
  }
}

// The runtime has no way to give a thread no card, and choosing one starts it. The driver has.
struct ContextCalls {
  int (*get)(void**);
  int (*set)(void*);
};

// How many libraries the process has ever loaded.
uint64_t libraries_loaded() {
  // A forked process would find the loader's own lock held.
  static std::mutex& looking = *[] {
    auto* const made = new std::mutex;
    hold_across_fork(*made);
    return made;
  }();
  const std::scoped_lock lock(looking);
  uint64_t count = 0;
  const auto note = [](dl_phdr_info* first, size_t, void* out) {
    *static_cast<uint64_t*>(out) = first->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(note, &count);
  return count;
}

// Null until somebody has loaded the driver, which then stays.
const ContextCalls* context_calls() {
  static std::atomic<const ContextCalls*> found = nullptr;
  if (found != nullptr) return found;
  // Looking in vain takes 30 us, which would show in a call for one small frame.
  thread_local uint64_t loaded_before = 0;
  if (const uint64_t loaded = libraries_loaded(); std::exchange(loaded_before, loaded) == loaded) {
    return nullptr;
  }
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (driver == nullptr) return nullptr;
  static const ContextCalls calls = {
      reinterpret_cast<int (*)(void**)>(dlsym(driver, "cuCtxGetCurrent")),
      reinterpret_cast<int (*)(void*)>(dlsym(driver, "cuCtxSetCurrent"))};
  return found = &calls;
}

// Makes a card the thread's current one while it lasts.
class ChosenCard {
 public:
  explicit ChosenCard(int card) {
    refuse_if_forked();
    require(cudaSetDevice(card), "choosing the GPU");
  }

 private:
  KeptContext kept_;
};

// Threads that copy then wait for none of each other's work.
void finish_own_copies(const char* doing) {
  require(cudaStreamSynchronize(cudaStreamPerThread), doing);
}

}  // namespace

void* KeptContext::current() {
  void* context = nullptr;
  const ContextCalls* const calls = is_forked() ? nullptr : context_calls();
  return calls != nullptr && calls->get(&context) == 0 ? context : nullptr;
}

void KeptContext::make_current(void* context) {
  if (!is_forked()) context_calls()->set(context);
}

bool is_built_with_cuda() { return true; }

Whereabouts locate(const void* address) {
  refuse_if_forked();
  const KeptContext kept;
  cudaPointerAttributes found{};
  require(cudaPointerGetAttributes(&found, address), "asking CUDA where it lies");
  if (found.type == cudaMemoryTypeUnregistered) return {};
  return {found.device, found.type == cudaMemoryTypeHost};
}

void wait_for_stream(Card card) {
  const ChosenCard chosen(card.index);
  require(cudaStreamSynchronize(card.stream != nullptr ? static_cast<cudaStream_t>(card.stream)
                                                       : cudaStreamLegacy),
          "waiting for its stream");
}

void wait_for_all_streams(int card) {
  const ChosenCard chosen(card);
  require(cudaDeviceSynchronize(), "waiting for its GPU");
}

std::shared_ptr<void> allocate_on_card(int card, size_t bytes) {
  const ChosenCard chosen(card);
  void* memory = nullptr;
  require(cudaMalloc(&memory, bytes), "allocating GPU memory");
  return {memory, [card](void* own) {
            const KeptContext kept;
            if (!is_forked() && cudaSetDevice(card) == cudaSuccess) cudaFree(own);
          }};
}

void queue_pixels(const CardPixels& pixels, const Narrowing& narrowing, void* to, void* stream) {
  const ChosenCard chosen(pixels.card);
  const auto queue = static_cast<cudaStream_t>(stream);
  require(pixels.is_packed() && narrowing.type == WideType::none
              ? cudaMemcpyAsync(to, pixels.first, pixels.bytes(), cudaMemcpyDefault, queue)
              : launch_pack(pixels, narrowing, to, queue),
          "copying pixels on the GPU");
}

void copy_pixels(const CardPixels& pixels, void* to) {
  constexpr const char* doing = "copying from the GPU";
  const ChosenCard chosen(pixels.card);
  std::shared_ptr<void> packed;
  if (!pixels.is_packed()) {
    packed = allocate_on_card(pixels.card, pixels.bytes());
    queue_pixels(pixels, {}, packed.get(), cudaStreamPerThread);
  }
  const void* const from = packed ? static_cast<const void*>(packed.get()) : pixels.first;
  require(cudaMemcpyAsync(to, from, pixels.bytes(), cudaMemcpyDefault, cudaStreamPerThread), doing);
  finish_own_copies(doing);
}

void copy_rows_to_card(int card, void* to, size_t to_pitch, const void* from, size_t from_pitch,
                       size_t row_bytes, size_t rows) {
  constexpr const char* doing = "copying to the GPU";
  const ChosenCard chosen(card);
  const bool is_one_piece = rows == 1 || (to_pitch == row_bytes && from_pitch == row_bytes);
  require(is_one_piece
              ? cudaMemcpyAsync(to, from, rows * row_bytes, cudaMemcpyDefault, cudaStreamPerThread)
              : cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, row_bytes, rows,
                                  cudaMemcpyDefault, cudaStreamPerThread),
          doing);
  finish_own_copies(doing);
}

}  // namespace ringsum::gpu
