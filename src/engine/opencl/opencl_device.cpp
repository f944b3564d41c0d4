// Cards through OpenCL 1.2. The kernels are compiled when a device starts; drivers cache them.
#include <fmt/format.h>

#include <chrono>
#include <mutex>
#include <thread>

#include "engine/gpu/device.hpp"
#include "engine/opencl/library.hpp"

namespace ringsum::gpu {

extern const char* const opencl_source;

namespace {

template <auto release>
struct Releaser {
  template <class T>
  void operator()(T* handle) const {
    if (!is_forked()) (opencl().*release)(handle);
  }
};

using Context = std::unique_ptr<_cl_context, Releaser<&Opencl::clReleaseContext>>;
using Program = std::unique_ptr<_cl_program, Releaser<&Opencl::clReleaseProgram>>;
using Commands = std::unique_ptr<_cl_command_queue, Releaser<&Opencl::clReleaseCommandQueue>>;
using KernelHandle = std::unique_ptr<_cl_kernel, Releaser<&Opencl::clReleaseKernel>>;
using Event = std::unique_ptr<_cl_event, Releaser<&Opencl::clReleaseEvent>>;

// For the functions whose last argument receives the status.
template <class Function, class... Arguments>
auto create(const char* doing, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto made = function(arguments..., &status);
  check_opencl(status, doing);
  return made;
}

Commands make_commands(cl_context context, cl_device_id device) {
  return Commands(create("creating a queue", opencl().clCreateCommandQueue, context, device, 0));
}

cl_mem buffer_of(const Memory& memory) { return static_cast<cl_mem>(memory.handle.get()); }

// PoCL before 7.0 aborts if a kernel runs on grids of two sizes at once, even in two contexts. So
// on processors, where a kernel has all the cores anyway, only one queue at a time has kernels.
class KernelTurn {
 public:
  // Waits for the last queue's kernels. No other launches while the lock is held.
  std::unique_lock<std::mutex> take(cl_command_queue queue) {
    std::unique_lock lock(mutex_);
    // A failure is the other queue's to report.
    if (holder_ != nullptr && holder_ != queue) opencl().clFinish(holder_);
    holder_ = queue;
    return lock;
  }

  // For a queue that is finished.
  void give_up(cl_command_queue queue) {
    const std::scoped_lock lock(mutex_);
    if (holder_ == queue) holder_ = nullptr;
  }

 private:
  std::mutex mutex_;
  cl_command_queue holder_ = nullptr;
};

constinit KernelTurn processor_turn;

class OpenclQueue final : public Queue {
 public:
  OpenclQueue(Commands commands, cl_program program, bool driver_spins, bool takes_turns)
      : commands_(std::move(commands)), driver_spins_(driver_spins), takes_turns_(takes_turns) {
    // A kernel holds its arguments, so threads cannot share one.
#define RINGSUM_NAME(name) #name,
    for (const char* name : {RINGSUM_ENTRY_POINTS(RINGSUM_NAME)}) {
      kernels_.emplace_back(create("loading a kernel", cl_.clCreateKernel, program, name));
    }
#undef RINGSUM_NAME
  }

  // The host's bytes may be about to go.
  ~OpenclQueue() override {
    if (is_forked()) return;
    cl_.clFinish(commands_.get());
    if (takes_turns_) processor_turn.give_up(commands_.get());
  }

  void write(const Memory& to, size_t offset, std::span<const uint8_t> bytes) override {
    check_opencl(cl_.clEnqueueWriteBuffer(commands_.get(), buffer_of(to), CL_FALSE, offset,
                                          bytes.size(), bytes.data(), 0, nullptr, nullptr),
                 "copying to the GPU");
  }

  void read(const Memory& from, size_t offset, std::span<uint8_t> bytes) override {
    check_opencl(cl_.clEnqueueReadBuffer(commands_.get(), buffer_of(from), CL_FALSE, offset,
                                         bytes.size(), bytes.data(), 0, nullptr, nullptr),
                 "copying from the GPU");
  }

  void clear(const Memory& memory, size_t offset, size_t bytes) override {
    static constexpr cl_uint zero = 0;
    check_opencl(cl_.clEnqueueFillBuffer(commands_.get(), buffer_of(memory), &zero, sizeof zero,
                                         offset, bytes, 0, nullptr, nullptr),
                 "clearing sums");
  }

  void launch(EntryPoint entry, LaunchSize size, const Buffers& buffers,
              const Launch& launch) override {
    cl_kernel kernel = kernels_[int(entry)].get();
    for (size_t at = 0; at < buffers.size(); ++at) {
      check_opencl(cl_.clSetKernelArg(kernel, at, sizeof buffers[at], &buffers[at]),
                   "passing a buffer");
    }
    check_opencl(cl_.clSetKernelArg(kernel, buffers.size(), sizeof launch, &launch),
                 "passing arguments");
    const size_t in_group = size.threads;
    const size_t in_all = in_group * size.groups;
    std::unique_lock<std::mutex> turn;
    if (takes_turns_) turn = processor_turn.take(commands_.get());
    check_opencl(cl_.clEnqueueNDRangeKernel(commands_.get(), kernel, 1, nullptr, &in_all, &in_group,
                                            0, nullptr, nullptr),
                 "launching a kernel");
  }

  void set_mark(int mark) override {
    cl_event event = nullptr;
    check_opencl(cl_.clEnqueueMarkerWithWaitList(commands_.get(), 0, nullptr, &event),
                 "recording an event");
    marks_[mark].reset(event);
    check_opencl(cl_.clFlush(commands_.get()), "starting work on the GPU");
  }

  void sleep_until(int mark) override {
    const Event owned = std::move(marks_[mark]);
    cl_event event = owned.get();
    if (event == nullptr) return;
    while (driver_spins_ && is_pending(event)) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    check_opencl(cl_.clWaitForEvents(1, &event), "integrating on the GPU");
  }

 private:
  bool is_pending(cl_event event) const {
    cl_int state = CL_COMPLETE;
    cl_.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
    return state > CL_COMPLETE;
  }

  const Opencl& cl_ = opencl();
  Commands commands_;
  bool driver_spins_;
  bool takes_turns_;
  std::vector<KernelHandle> kernels_;
  std::array<Event, marks> marks_;
};

class OpenclDevice final : public Device {
 public:
  OpenclDevice(cl_device_id device, OpenclFeatures features)
      : device_(device),
        is_nvidia_(has_extension(device, "cl_nv_compiler_options")),
        has_float64_(features.float64 && has_extension(device, "cl_khr_fp64") &&
                     has_extension(device, "cl_khr_int64_base_atomics")),
        context_(create("starting the device", cl_.clCreateContext, nullptr, 1, &device_, nullptr,
                        nullptr)),
        mapper_(make_commands(context_.get(), device)) {
    if (!device_property<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE)) {
      throw DeviceError("the device is big-endian");
    }
    build(is_nvidia_ && features.vendor_atomics);
  }

  std::string kernel_name() const override {
    return has_float64_ ? "opencl" : "opencl-double-float";
  }
  bool has_float64() const override { return has_float64_; }

  size_t memory_bytes() const override {
    return device_property<cl_ulong>(device_, CL_DEVICE_GLOBAL_MEM_SIZE);
  }

  size_t most_buffer_bytes() const override {
    return device_property<cl_ulong>(device_, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  }

  Memory allocate(size_t bytes) const override { return make_buffer(CL_MEM_READ_WRITE, bytes); }

  // The way to pinned memory that every vendor describes: map a buffer that the driver allocates.
  Memory pin(size_t bytes) const override {
    const Memory buffer = make_buffer(CL_MEM_ALLOC_HOST_PTR, bytes);
    void* const mapped =
        create("pinning host memory", cl_.clEnqueueMapBuffer, mapper_.get(), buffer_of(buffer),
               CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr);
    const auto unmap = [this, buffer](void* memory) {
      if (is_forked()) return;
      cl_.clEnqueueUnmapMemObject(mapper_.get(), buffer_of(buffer), memory, 0, nullptr, nullptr);
      cl_.clFinish(mapper_.get());
    };
    return {{mapped, unmap}, bytes};
  }

  std::unique_ptr<Queue> make_queue() const override {
    return std::make_unique<OpenclQueue>(make_commands(context_.get(), device_), program_.get(),
                                         is_nvidia_, is_processor(device_));
  }

 private:
  Memory make_buffer(cl_mem_flags flags, size_t bytes) const {
    // Some drivers grant a larger one all the same, and then cannot address its end.
    if (bytes > most_buffer_bytes()) {
      throw DeviceError(
          fmt::format("the job needs a buffer of {} MiB, and its driver allows {} MiB "
                      "(CL_DEVICE_MAX_MEM_ALLOC_SIZE); the CPU has no such limit",
                      (bytes >> 20) + 1, most_buffer_bytes() >> 20));
    }
    cl_mem buffer =
        create("allocating GPU memory", cl_.clCreateBuffer, context_.get(), flags, bytes, nullptr);
    return {{buffer, Releaser<&Opencl::clReleaseMemObject>()}, bytes};
  }

  void build(bool as_nvidia) {
    const char* source = opencl_source;
    program_.reset(create("loading the kernels", cl_.clCreateProgramWithSource, context_.get(), 1,
                          &source, nullptr));
    // Percentiles rank pixels by a quotient, which should be the CPU's.
    const bool divides_exactly =
        (device_property<cl_device_fp_config>(device_, CL_DEVICE_SINGLE_FP_CONFIG) &
         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    // A processor loads ahead by itself, and would only take longer to compile.
    const int in_flight = is_processor(device_) ? 1 : 4;
    const std::string options = fmt::format(
        "-cl-std=CL1.2 -w -DFLOAT64={:d} -DNVIDIA={:d} -DIN_FLIGHT={}{}", has_float64_, as_nvidia,
        in_flight, divides_exactly ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    const cl_int status =
        cl_.clBuildProgram(program_.get(), 1, &device_, options.c_str(), nullptr, nullptr);
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      throw DeviceError("the driver cannot compile the kernels: " + build_log());
    }
    check_opencl(status, "compiling the kernels");
  }

  std::string build_log() const {
    size_t size = 0;
    cl_.clGetProgramBuildInfo(program_.get(), device_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    std::vector<char> log(size + 1);
    cl_.clGetProgramBuildInfo(program_.get(), device_, CL_PROGRAM_BUILD_LOG, size, log.data(),
                              nullptr);
    return log.data();
  }

  const Opencl& cl_ = opencl();
  cl_device_id device_;
  bool is_nvidia_;
  bool has_float64_;
  Context context_;
  Commands mapper_;
  Program program_;
};

}  // namespace

std::unique_ptr<Device> open_opencl_device(int index, OpenclFeatures features) {
  return std::make_unique<OpenclDevice>(opencl_devices().at(index), features);
}

}  // namespace ringsum::gpu
