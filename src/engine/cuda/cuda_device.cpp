// Cards through CUDA. The runtime is linked statically and loads the driver itself, so the program
// starts on a machine that has none.
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <bit>

#include "engine/cuda/card_memory.hpp"
#include "engine/gpu/device.hpp"

namespace ringsum::gpu {
namespace {

void check(cudaError_t status, const char* doing) {
  if (status != cudaSuccess) {
    throw DeviceError(fmt::format("{}: {}", doing, cudaGetErrorString(status)));
  }
}

template <auto release>
struct Releaser {
  template <class T>
  void operator()(T* handle) const {
    if (!is_forked() && cudaSetDevice(index) == cudaSuccess) release(handle);
  }

  int index = 0;
};

// The current card is the calling thread's own setting.
void choose(int index) { check(cudaSetDevice(index), "choosing the GPU"); }

class CudaQueue final : public Queue {
 public:
  explicit CudaQueue(int index) : index_(index) {
    choose(index);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    stream_ = {stream, {index}};
    for (auto& mark : marks_) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming),
            "creating an event");
      mark = {event, {index}};
    }
  }

  void write(const Memory& to, size_t offset, std::span<const uint8_t> bytes) override {
    check(cudaMemcpyAsync(address(to, offset), bytes.data(), bytes.size(), cudaMemcpyHostToDevice,
                          stream()),
          "copying to the GPU");
  }

  void read(const Memory& from, size_t offset, std::span<uint8_t> bytes) override {
    check(cudaMemcpyAsync(bytes.data(), address(from, offset), bytes.size(), cudaMemcpyDeviceToHost,
                          stream()),
          "copying from the GPU");
  }

  bool take(const FrameBytes& frame, const Memory& to, size_t offset) override {
    const auto* const on_card = dynamic_cast<const PackableBytes*>(&frame);
    if (on_card == nullptr || on_card->cuda_index() != index_) return false;
    on_card->pack(address(to, offset), stream());
    return true;
  }

  void clear(const Memory& memory, size_t offset, size_t bytes) override {
    check(cudaMemsetAsync(address(memory, offset), 0, bytes, stream()), "clearing sums");
  }

  void launch(EntryPoint entry, LaunchSize size, const Buffers& buffers,
              const Launch& launch) override {
    std::array<void*, std::tuple_size_v<Buffers> + 1> arguments{};
    for (size_t at = 0; at < buffers.size(); ++at) arguments[at] = const_cast<void**>(&buffers[at]);
    arguments.back() = const_cast<Launch*>(&launch);
    check(cudaLaunchKernel(cuda_function(entry), size.groups, size.threads, arguments.data(), 0,
                           stream()),
          "launching a kernel");
  }

  void set_mark(int mark) override {
    check(cudaEventRecord(marks_[mark].get(), stream()), "recording an event");
  }

  void sleep_until(int mark) override {
    check(cudaEventSynchronize(marks_[mark].get()), "integrating on the GPU");
  }

 private:
  static void* address(const Memory& memory, size_t offset) {
    return static_cast<uint8_t*>(memory.handle.get()) + offset;
  }

  cudaStream_t stream() const {
    choose(index_);
    return stream_.get();
  }

  int index_;
  std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>> stream_;
  std::array<std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>>, marks> marks_;
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int index) : index_(index) {
    choose(index);
    check(cudaFree(nullptr), "starting the GPU");
    // Also shows, before any work, that there is code for this card.
    for (const EntryPoint entry : {EntryPoint::add_sparse_blocks, EntryPoint::decode_and_integrate,
                                   EntryPoint::decode_to_images}) {
      check(cudaFuncSetAttribute(cuda_function(entry),
                                 cudaFuncAttributePreferredSharedMemoryCarveout, 100),
            "loading the kernels");
    }
    size_t total = 0;
    check(cudaMemGetInfo(&free_bytes_, &total), "asking for the GPU's memory");
  }

  std::string kernel_name() const override { return "cuda"; }
  bool has_float64() const override { return true; }
  size_t memory_bytes() const override { return free_bytes_; }
  size_t most_buffer_bytes() const override { return free_bytes_; }

  Memory allocate(size_t bytes) const override {
    choose(index_);
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocating GPU memory");
    return {{memory, Releaser<cudaFree>{index_}}, bytes};
  }

  // Registering pages that this thread has touched is quicker than cudaMallocHost, for which
  // threads queue up, and leaves them on this thread's NUMA node.
  Memory pin(size_t bytes) const override {
    choose(index_);
    const std::shared_ptr<void> pages = allocate_pages(bytes);
    for (size_t at = 0; at < bytes; at += 4096) static_cast<volatile uint8_t*>(pages.get())[at] = 0;
    check(cudaHostRegister(pages.get(), bytes, cudaHostRegisterDefault), "pinning host memory");
    const Releaser<cudaHostUnregister> unpin{index_};
    return {{pages.get(), [pages, unpin](void* memory) { unpin(memory); }}, bytes};
  }

  std::unique_ptr<Queue> make_queue() const override { return std::make_unique<CudaQueue>(index_); }

 private:
  int index_;
  size_t free_bytes_ = 0;
};

// Only this call of the driver's is documented to tell MIG slices apart.
std::string uuid_of(int index, const cudaDeviceProp& card) {
  cudaUUID_t uuid = card.uuid;
  if (void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD)) {
    const auto get_device = reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
    const auto get_uuid =
        reinterpret_cast<int (*)(cudaUUID_t*, int)>(dlsym(driver, "cuDeviceGetUuid_v2"));
    int device = 0;
    if (get_device != nullptr && get_uuid != nullptr && get_device(&device, index) == 0) {
      get_uuid(&uuid, device);
    }
    dlclose(driver);
  }
  return uuid_text(std::bit_cast<std::array<uint8_t, 16>>(uuid));
}

std::string why_no_code_for(const cudaDeviceProp& card) {
  constexpr int oldest = RINGSUM_OLDEST_CUDA_CARD;
  if (10 * card.major + card.minor >= oldest) return "";
  return fmt::format(
      "its compute capability is {}.{}, and this build's CUDA code needs {}.{}; OpenCL can run it",
      card.major, card.minor, oldest / 10, oldest % 10);
}

}  // namespace

GpuList find_cuda_gpus() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return {{}, "no NVIDIA driver is installed"};
  }
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  GpuList list;
  for (int index = 0; index < count && status == cudaSuccess; ++index) {
    cudaDeviceProp card{};
    status = cudaGetDeviceProperties(&card, index);
    if (status != cudaSuccess) break;
    list.gpus.push_back({GpuApi::cuda, index, card.name, int64_t(card.totalGlobalMem),
                         pci_address(card.pciDomainID, card.pciBusID, card.pciDeviceID, 0), false,
                         uuid_of(index, card), 0, why_no_code_for(card)});
  }
  if (list.gpus.empty()) list.why_none = cudaGetErrorString(status);
  return list;
}

std::unique_ptr<Device> open_cuda_device(int index) { return std::make_unique<CudaDevice>(index); }

}  // namespace ringsum::gpu
