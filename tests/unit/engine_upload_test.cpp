// The way to the card: each kind of copy, and the choice between them.
#include <gtest/gtest.h>

#include <algorithm>

#include "codec/byte_order.hpp"
#include "conformance.hpp"
#include "engine/gpu/uploader.hpp"

namespace ringsum::conformance {
namespace {

// A host on simulated time, which lies far beyond any real clock's.
struct Host {
  // Takes each way's rate, and returns the share of the time for which the quickest was used.
  double run(double seconds, std::array<double, 3> rates) {
    constexpr size_t bytes = 1 << 21;
    double best_seconds = 0;
    for (const double end = now + seconds; now < end;) {
      const double rate = rates[size_t(choice.way())];
      if (rate == std::ranges::max(rates)) best_seconds += bytes / rate;
      now += bytes / rate;
      choice.count(bytes, now);
    }
    return best_seconds / seconds;
  }

  gpu::CopyChoice choice;
  double now = 1e10;
};

TEST(CopyChoice, FindsTheQuickestWayAndFollowsAHostThatChanges) {
  Host host;
  EXPECT_GT(host.run(10, {40e9, 35e9, 30e9}), 0.95);
  host.run(11, {30e9, 35e9, 40e9});
  EXPECT_GT(host.run(10, {30e9, 35e9, 40e9}), 0.95);
  host.run(30, {30e9, 31e9, 30e9});
  EXPECT_GT(host.run(10, {30e9, 31e9, 30e9}), 0.95);
}

TEST(CopyChoice, DoesNotHoldAPauseAgainstAnyWay) {
  for (int step = 0; step < 40; ++step) {
    Host host;
    host.run(0.09 + 0.007 * step, {30e9, 40e9, 30e9});
    host.now += 1;
    host.run(0.4, {30e9, 40e9, 30e9});
    EXPECT_EQ(host.choice.way(), gpu::CopyWay::short_direct) << "step " << step;
  }
}

// As in a file: there is no pointer to the bytes, and reading may fail part of the way.
struct ReadBytes final : FrameBytes {
  ReadBytes(std::vector<uint8_t> all, bool fails)
      : stored(std::move(all)), readable(fails ? stored.size() / 2 : stored.size()) {}
  size_t size() const override { return stored.size(); }
  void read(size_t offset, std::span<uint8_t> out) const override {
    if (offset + out.size() > readable) throw FrameError(FrameStatus::damaged, "cut short");
    std::copy_n(&stored[offset], out.size(), out.begin());
  }

  std::vector<uint8_t> stored;
  size_t readable;
};

template <class T>
std::vector<T> read_back(gpu::Queue& queue, void* handle, size_t offset, size_t count) {
  std::vector<T> values(count);
  const gpu::Memory memory{std::shared_ptr<void>(handle, [](void*) {}), offset + count * sizeof(T)};
  queue.read(memory, offset, {reinterpret_cast<uint8_t*>(values.data()), count * sizeof(T)});
  queue.wait();
  return values;
}

void expect_on_card(gpu::Queue& queue, const gpu::Upload& upload, const gpu::FrameJob& job,
                    const EncodedFrame& frame) {
  std::vector<uint8_t> stored(frame.bytes->size());
  frame.bytes->read(0, stored);
  ASSERT_TRUE(std::ranges::equal(read_back<uint8_t>(queue, upload.bytes, job.bytes, stored.size()),
                                 stored));
  if (frame.encoding == Encoding::raw) return;
  const auto table = read_back<uint32_t>(queue, upload.index,
                                         upload.block_tables + 4 * job.block_table, job.blocks + 1);
  size_t at = bitshuffle_header_bytes;
  for (uint32_t block = 0; block < job.blocks; ++block) {
    ASSERT_EQ(table[block], job.bytes + at) << "block " << block;
    at += 4 + load_big_endian(&stored[at], 4);
  }
  ASSERT_EQ(table.back(), job.bytes + at);
}

// Frames are larger and smaller than a slot. Tiny blocks put lengths across the pieces' ends, and
// some frames fail after half of their bytes have gone.
TEST(Uploader, DeliversEveryByteAndBlockWhicheverWayItCopies) {
  Random random(0);
  const SharedPlan plan = build_plan(plain_recipe({701, 1003}, 5), 2);
  std::vector<EncodedFrame> frames;
  std::vector<bool> is_cut;
  for (int index = 0; index < 30; ++index) {
    auto bytes =
        random_pixels<uint32_t>(random, plan->pixels(), random.pick({1, 9, 30}), 0.5, false);
    const bool raw = index % 7 == 3;
    if (!raw) bytes = encode_bitshuffle_lz4(bytes, 4, random.pick({0, 8}));
    is_cut.push_back(index % 5 == 0);
    frames.push_back(frame_of(bytes, raw ? Encoding::raw : Encoding::bitshuffle_lz4, {}));
    if (is_cut.back() || index % 2 == 0) {
      frames.back().bytes = std::make_shared<ReadBytes>(bytes, is_cut.back());
    }
  }

  std::vector<Gpu> gpus = find_gpus(GpuApi::cuda).gpus;
  std::ranges::copy(find_gpus(GpuApi::opencl).gpus, std::back_inserter(gpus));
  if (gpus.empty()) GTEST_SKIP() << "there is no CUDA or OpenCL device";
  for (const Gpu& gpu : gpus) {
    for (const bool direct : {true, false}) {
      SCOPED_TRACE(gpu.name() + (direct ? ", direct" : ", past the cache"));
      Host host;
      host.run(1, {1e9, direct ? 2e9 : 1e9, 1.5e9});
      const gpu::Device& device = gpu::start_device(gpu);
      const auto queue = device.make_queue();
      gpu::Uploader uploader(device, *queue, host.choice);
      uploader.begin(*plan, 18 << 20);
      int64_t delivered = 0;
      const auto send = [&] {
        const gpu::Upload upload = uploader.send();
        for (const gpu::FrameJob& job : upload.jobs) {
          expect_on_card(*queue, upload, job, frames[job.frame]);
          ++delivered;
        }
      };
      for (uint32_t index = 0; index < frames.size(); ++index) {
        if (!uploader.fits(frames[index])) send();
        if (is_cut[index]) {
          EXPECT_THROW(uploader.add(frames[index], index), FrameError);
        } else {
          uploader.add(frames[index], index);
        }
      }
      send();
      EXPECT_EQ(delivered, std::ranges::count(is_cut, false));
      EXPECT_EQ(host.choice.way() != gpu::CopyWay::past_cache, direct);
    }
  }
}

}  // namespace
}  // namespace ringsum::conformance
