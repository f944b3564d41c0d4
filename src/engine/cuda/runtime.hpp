// Owners of CUDA's resources, and its errors as exceptions.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <span>
#include <string>
#include <type_traits>

#include "engine/engine.hpp"

namespace ringsum::cuda {

inline void check(cudaError_t status, const char* doing) {
  if (status != cudaSuccess) {
    throw DeviceError(std::string(doing) + ": " + cudaGetErrorString(status));
  }
}

template <auto release>
struct Releaser {
  template <class T>
  void operator()(T* handle) const {
    release(handle);
  }
};

template <class T>
using DeviceArray = std::unique_ptr<T[], Releaser<cudaFree>>;
template <class T>
using PinnedArray = std::unique_ptr<T[], Releaser<cudaFreeHost>>;
using Stream = std::unique_ptr<std::remove_pointer_t<cudaStream_t>, Releaser<cudaStreamDestroy>>;
using Event = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, Releaser<cudaEventDestroy>>;

// Null for a count of 0.
template <class T>
DeviceArray<T> device_array(size_t count) {
  void* memory = nullptr;
  if (count > 0) check(cudaMalloc(&memory, count * sizeof(T)), "allocating GPU memory");
  return DeviceArray<T>(static_cast<T*>(memory));
}

template <class T>
DeviceArray<T> zeroed_device_array(size_t count, cudaStream_t stream) {
  DeviceArray<T> array = device_array<T>(count);
  if (array) check(cudaMemsetAsync(array.get(), 0, count * sizeof(T), stream), "clearing sums");
  return array;
}

template <class T>
PinnedArray<T> pinned_array(size_t count) {
  void* memory = nullptr;
  if (count > 0) check(cudaMallocHost(&memory, count * sizeof(T)), "pinning host memory");
  return PinnedArray<T>(static_cast<T*>(memory));
}

template <class T>
void copy_async(T* to, const T* from, size_t count, cudaStream_t stream) {
  if (count == 0) return;
  check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream),
        "copying between host and GPU");
}

inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return Stream(stream);
}

// Waiting for it sleeps, which leaves the core to other readers.
inline Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming),
        "creating an event");
  return Event(event);
}

}  // namespace ringsum::cuda
