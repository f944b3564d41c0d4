// All that the GPU engine needs of CUDA or OpenCL. Every call can throw DeviceError.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "engine/devices.hpp"
#include "engine/gpu/entry_points.hpp"
#include "engine/gpu/layout.hpp"

namespace ringsum::gpu {

// On the card, or pinned on the host. Work that is queued must end before it is released.
struct Memory {
  std::shared_ptr<void> handle;
  size_t size = 0;

  uint8_t* pinned_bytes() const { return static_cast<uint8_t*>(handle.get()); }
};

// The handles of a kernel's `plan`, `upload`, `index`, `work` and `image`; null where not needed.
using Buffers = std::array<void*, 5>;
enum BufferNumber { plan_buffer, upload_buffer, index_buffer, work_buffer, image_buffer };

struct LaunchSize {
  uint32_t groups;
  uint32_t threads;  // in each
};

inline uint32_t parts(uint64_t items, uint64_t in_each) { return (items + in_each - 1) / in_each; }
inline LaunchSize threads(uint64_t count) { return {parts(count, group_size), group_size}; }
inline LaunchSize teams(uint32_t count) { return {count, team_size}; }

// Work in order. Calls only queue it, and one thread makes them at a time.
class Queue {
 public:
  static constexpr int marks = 4;

  virtual ~Queue() = default;
  virtual void write(const Memory& to, size_t offset, std::span<const uint8_t> bytes) = 0;
  virtual void read(const Memory& from, size_t offset, std::span<uint8_t> bytes) = 0;
  // Copies a raw frame if it is on this card already, and says whether. It must last until then.
  virtual bool take(const FrameBytes& /*frame*/, const Memory& /*to*/, size_t /*offset*/) {
    return false;
  }
  // Whole words.
  virtual void clear(const Memory& memory, size_t offset, size_t bytes) = 0;
  virtual void launch(EntryPoint entry, LaunchSize size, const Buffers& buffers,
                      const Launch& launch) = 0;

  // Waiting sleeps until the work before the mark is done. A mark that was never set is passed.
  virtual void set_mark(int mark) = 0;
  void wait_for_mark(int mark) {
    const auto start = std::chrono::steady_clock::now();
    sleep_until(mark);
    waited_ += std::chrono::steady_clock::now() - start;
  }

  void wait() {
    set_mark(marks - 1);
    wait_for_mark(marks - 1);
  }

  double seconds_waited() const { return waited_.count(); }

 private:
  virtual void sleep_until(int mark) = 0;

  std::chrono::duration<double> waited_{};
};

// Thread-safe.
class Device {
 public:
  virtual ~Device() = default;
  virtual std::string kernel_name() const = 0;
  virtual bool has_float64() const = 0;
  virtual size_t memory_bytes() const = 0;
  // Of one allocation.
  virtual size_t most_buffer_bytes() const = 0;
  virtual Memory allocate(size_t bytes) const = 0;
  virtual Memory pin(size_t bytes) const = 0;
  virtual std::unique_ptr<Queue> make_queue() const = 0;
};

// Replaces `memory` if it is smaller. No queued work may use it.
inline void grow(const Device& device, Memory& memory, size_t bytes, bool is_pinned) {
  if (memory.size >= bytes) return;
  memory = {};  // first, so that both need not fit
  memory = is_pinned ? device.pin(bytes) : device.allocate(bytes);
}

// Neither API survives fork(). Whether this is the child of a process that had started one: then
// nothing may be called, not even to release it.
bool is_forked();
void refuse_if_forked();

// A device is started once, and stays for the life of the process.
const Device& start_device(const Gpu& gpu);

std::string pci_address(unsigned domain, unsigned bus, unsigned device, unsigned function);
// Empty if all are 0.
std::string uuid_text(const std::array<uint8_t, 16>& bytes);

GpuList find_cuda_gpus();
std::unique_ptr<Device> open_cuda_device(int index);

// What an OpenCL device may use if it has it. Tests take things away.
struct OpenclFeatures {
  bool float64 = true;
  bool vendor_atomics = true;
};

GpuList find_opencl_gpus();
std::unique_ptr<Device> open_opencl_device(int index, OpenclFeatures features = {});

}  // namespace ringsum::gpu
