// Dispatching a job's rows among threads and devices.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <latch>
#include <numeric>
#include <thread>

#include "common/cores.hpp"
#include "geometry/geometry.hpp"
#include "ringsum/error.hpp"
#include "run/runner.hpp"
#include "run/sum_task.hpp"
#include "run_fakes.hpp"

namespace ringsum {
namespace {

using fakes::empty_plan;
using fakes::FakeEngine;
using fakes::FakeSource;
using fakes::MemorySink;

class Dispatch : public testing::Test {
 protected:
  static constexpr int64_t frames = 1000;

  using Role = PoolDevice::Role;

  static PoolDevice device_of(const std::shared_ptr<FakeEngine>& engine, Role role) {
    return {engine->name, [engine](auto, int, int64_t) { return engine; }, role};
  }

  static std::shared_ptr<FakeEngine> make_engine(const std::string& name) {
    auto engine = std::make_shared<FakeEngine>();
    engine->name = name;
    return engine;
  }

  FakeEngine& add_engine(const std::string& name, Role role = Role::named) {
    const std::shared_ptr<FakeEngine> engine = make_engine(name);
    devices.push_back(device_of(engine, role));
    return *engine;
  }

  void make_pool(int threads, int64_t bins = 1) {
    pool = std::make_unique<DevicePool>(threads, [this] { return topology; });
    if (devices.empty()) add_engine("cpu");
    for (PoolDevice& device : std::exchange(devices, {})) pool->add(std::move(device));
    prepared = std::make_unique<PreparedPlan>();
    prepared->plan = empty_plan(bins, options.errors);
    prepared->loaded = pool->load(prepared->plan);
    pool->prepare(*prepared->loaded, {});
  }

  static void clear(MemorySink& target, int64_t rows) {
    target.done.resize(rows);
    target.values.assign(rows, -1);
    target.writes.assign(rows, 0);
  }

  Summary run_into(MemorySink& target) {
    const Notify keep = [&](const std::string& text) { messages += text + "\n"; };
    const Job job = make_job(options, source, keep);
    clear(target, job.grouping.rows());
    RowQueue queue;
    Tally tally(job);
    tally.queue_missing(target.done, queue);
    const RowWriter writer = {[&](const Rows& rows, auto) { target.write(rows); }};
    const Observer observer = {keep, keep, on_progress, &stop};
    Dispatched done;
    if (has_pieces(job, *prepared->plan)) {
      SumTask task(job, *prepared, queue, writer, tally, pool->threads());
      done = dispatch(task, task.queue(), *pool, *prepared->loaded, observer, [](double) {});
    } else {
      JobTask task(job, *prepared, queue, writer, tally, pool->threads());
      done = dispatch(task, queue, *pool, *prepared->loaded, observer, [](double) {});
    }
    tally.add_devices(done.devices, "", done.numa_nodes);
    tally.fail(done.error);
    return tally.finish();
  }

  Summary run(int threads, int64_t bins = 1) {
    make_pool(threads, bins);
    return run_into(sink);
  }

  void expect_every_row_once() const {
    std::vector<float> numbers(frames);
    std::iota(numbers.begin(), numbers.end(), 0.0F);
    EXPECT_EQ(sink.values, numbers);
    EXPECT_EQ(std::ranges::count(sink.writes, 1), frames);
  }

  int64_t rows_written() const { return std::ranges::count(sink.writes, 1); }

  static auto failing_after(int batches) {
    return [left = std::make_shared<std::atomic<int>>(batches)](const Batch&) {
      if ((*left)-- <= 0) throw DeviceError("it fell off the bus");
    };
  }

  Options options;
  FakeSource source{frames};
  std::vector<PoolDevice> devices;
  Topology topology = find_allowed_topology();
  std::unique_ptr<DevicePool> pool;
  std::unique_ptr<PreparedPlan> prepared;
  MemorySink sink;
  std::atomic<bool> stop = false;
  std::function<void(const Progress&)> on_progress;
  std::string messages;
};

TEST_F(Dispatch, WritesEveryRowOnceWhateverTheThreads) {
  for (const int threads : {1, 2, 7, 64}) {
    const Summary summary = run(threads);
    expect_every_row_once();
    EXPECT_EQ(summary.frames_ok, frames);
    EXPECT_EQ(summary.devices.at(0).frames, frames);
  }
}

TEST_F(Dispatch, FewerThreadsGoOnWhenMemoryRunsOut) {
  std::atomic<int> refusals = 1;
  add_engine("cpu").on_batch = [&](const Batch&) {
    if (refusals-- > 0) throw std::bad_alloc();
  };
  EXPECT_EQ(run(64).error, "");
  expect_every_row_once();
  EXPECT_EQ(messages, "memory ran out, so fewer threads do the work\n");

  add_engine("cpu").on_batch = [](const Batch&) { throw std::bad_alloc(); };
  EXPECT_TRUE(run(8).error.starts_with("out of memory"));
}

TEST_F(Dispatch, SharesAShortJobAmongAllWorkers) {
  options.frames.stop = 8;
  std::latch all_busy(4);
  add_engine("cpu").on_batch = [&](const Batch& batch) {
    ASSERT_EQ(batch.outcomes.size(), 2U);
    all_busy.arrive_and_wait();
  };
  EXPECT_EQ(run(4).frames_ok, 8);
}

TEST_F(Dispatch, TakesFewerRowsWhenTheyAreLarge) {
  options.frames.stop = 6;
  add_engine("cpu").on_batch = [](const Batch& batch) {
    EXPECT_EQ(batch.outcomes.size(), 3U);
    throw RunError("seen enough");
  };
  EXPECT_EQ(run(1, 4 << 20).error, "seen enough");
}

TEST_F(Dispatch, LaterJobsFindTheWorkersReady) {
  const FakeEngine& engine = add_engine("cpu");
  make_pool(16);
  options.frames.stop = 1;
  for (int job = 0; job < 20; ++job) EXPECT_EQ(run_into(sink).devices.at(0).threads, 1);
  EXPECT_EQ(engine.workers_made, 1);
}

TEST_F(Dispatch, JobsRunAtOnceOnOnePool) {
  add_engine("cpu");
  add_engine("cuda:0");
  make_pool(3);
  std::vector<MemorySink> sinks(6);
  {
    std::vector<std::jthread> callers;
    callers.reserve(sinks.size());
    for (MemorySink& own : sinks) callers.emplace_back([&] { run_into(own); });
  }
  for (const MemorySink& own : sinks) {
    sink = own;
    expect_every_row_once();
  }
}

TEST_F(Dispatch, EveryNamedDeviceWorksThoughOneCardIsNamedTwice) {
  std::latch all_busy(3);
  std::array<std::once_flag, 3> arrived;
  size_t place = 0;
  for (const char* name : {"cpu", "cuda:0", "cuda:0"}) {
    add_engine(name).on_batch = [&, own = place++](const Batch&) {
      std::call_once(arrived.at(own), [&] { all_busy.arrive_and_wait(); });
    };
  }
  const Summary summary = run(1);
  expect_every_row_once();
  ASSERT_EQ(summary.devices.size(), 3U);
  for (const DeviceUse& use : summary.devices) EXPECT_GT(use.frames, 0);
}

TEST_F(Dispatch, AGpuJoinsAJobUnderWay) {
  add_engine("cpu", Role::automatic).on_batch = [&, batches = 0](const Batch&) mutable {
    if (++batches == 3) pool->add(device_of(make_engine("cuda:0"), Role::automatic));
  };
  const Summary summary = run(1);
  expect_every_row_once();
  EXPECT_GE(summary.devices.at(0).frames, 48);
  EXPECT_GT(summary.devices.at(1).frames, 0);
}

TEST_F(Dispatch, ALongJobKeepsThreadsAndEnginesOnTheirNodes) {
  const Cpus allowed = allowed_cpus();
  if (allowed.size() < 2) GTEST_SKIP() << "it takes two CPUs";
  topology = {{{0, 0, {allowed[0]}}, {1, 1, {allowed[1]}}}, ""};
  // The shared engine is so slow that only the copies can end the job.
  add_engine("cpu").on_batch = [](const Batch&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  };
  std::mutex mutex;
  std::vector<Cpus> homes;
  std::latch both_made(2);
  devices[0].open = [&, shared = devices[0].open](const auto& plan, int threads,
                                                  int64_t) -> std::shared_ptr<Engine> {
    if (plan == prepared->plan) return shared(plan, threads, 0);
    EXPECT_EQ(threads, 1);
    std::shared_ptr<FakeEngine> copy = make_engine("cpu");
    copy->on_batch = [home = allowed_cpus()](const Batch&) { EXPECT_EQ(allowed_cpus(), home); };
    both_made.arrive_and_wait();
    const std::scoped_lock lock(mutex);
    homes.push_back(allowed_cpus());
    return copy;
  };
  EXPECT_EQ(run(2).numa_nodes, 2);
  expect_every_row_once();
  std::ranges::sort(homes);
  EXPECT_EQ(homes, (std::vector<Cpus>{{allowed[0]}, {allowed[1]}}));
  EXPECT_EQ(allowed_cpus(), allowed);
}

TEST_F(Dispatch, ALostGpuHandsItsFramesToTheSpare) {
  add_engine("cuda:0").on_batch = failing_after(10);
  add_engine("cpu", Role::spare);
  const Summary summary = run(4);
  expect_every_row_once();
  ASSERT_EQ(summary.devices.size(), 2U);
  EXPECT_EQ(summary.devices[0].frames, 160);
  EXPECT_EQ(summary.devices[0].failure, "it fell off the bus");
  EXPECT_EQ(summary.devices[1].frames, frames - 160);
  EXPECT_EQ(messages, "cuda:0 failed after 160 frames (it fell off the bus); the rest go to cpu\n");
}

TEST_F(Dispatch, ALostGpuHandsItsFramesToAnother) {
  std::atomic<bool> tried = false;
  add_engine("cuda:0").on_batch = [&](const Batch&) {
    tried = true;
    tried.notify_all();
    throw DeviceError("it fell off the bus");
  };
  add_engine("cuda:1").on_batch = [&](const Batch&) { tried.wait(false); };
  const Summary summary = run(8);
  expect_every_row_once();
  EXPECT_EQ(summary.devices.at(1).frames, frames);
  EXPECT_EQ(summary.error, "");
}

TEST_F(Dispatch, FailsWhenTheSpareIsLostToo) {
  // A run that fails abandons the batches under way, so each failure waits for the good one.
  std::atomic<int> written = 0;
  sink.on_write = [&](const Rows&) { ++written; };
  const auto failing_after_write = [&](int writes) {
    return [&, writes, calls = std::make_shared<std::atomic<int>>()](const Batch&) {
      if ((*calls)++ == 0) return;
      while (written < writes) std::this_thread::yield();
      throw DeviceError("it fell off the bus");
    };
  };
  add_engine("cuda:0").on_batch = failing_after_write(1);
  add_engine("cpu", Role::spare).on_batch = failing_after_write(2);
  const Summary summary = run(2);
  EXPECT_EQ(summary.error, "cpu failed: it fell off the bus");
  EXPECT_EQ(summary.frames_not_done(), frames - 32);
}

TEST_F(Dispatch, SumsUpFailuresInRangesWithinEachFile) {
  source.on_open = [](int64_t frame) {
    if (frame >= 400 && frame < 700) throw FrameError(FrameStatus::missing, "gone");
    if (frame == 700) throw FrameError(FrameStatus::damaged, "torn");
  };
  const Summary summary = run(5);
  EXPECT_EQ(summary.frames_failed, 301);
  ASSERT_EQ(summary.failures.size(), 3U);
  EXPECT_EQ(summary.failures[0].count, 100);
  const Failure& second = summary.failures[1];
  EXPECT_EQ(second.file, "b.h5");
  EXPECT_EQ(std::tuple(second.first_number, second.last_number, second.last_index),
            std::tuple(500, 699, 199));
  EXPECT_EQ(summary.failures[2].cause, "torn");
}

TEST_F(Dispatch, AStopWritesNothingOfTheBatchUnderWay) {
  source.on_open = [&](int64_t frame) { stop = frame == 40; };
  const Summary summary = run(1);
  EXPECT_EQ(rows_written(), 32);
  EXPECT_EQ(summary.frames_not_done(), frames - 32);
  EXPECT_EQ(summary.error, "");
}

TEST_F(Dispatch, ASinkThatFailsEndsTheRun) {
  sink.on_write = [](const Rows& rows) {
    if (rows.first >= 100) throw RunError("the disk is full");
  };
  const Summary summary = run(3);
  EXPECT_EQ(summary.error, "the disk is full");
  EXPECT_EQ(summary.frames_ok, rows_written());
  EXPECT_LE(summary.frames_ok, 112);
}

TEST_F(Dispatch, DoesOnlyTheRowsThatTheSinkLacks) {
  for (int64_t row = 0; row < frames; ++row) sink.done.push_back(row % 50 >= 20);
  const Summary summary = run(3);
  for (int64_t row = 0; row < frames; ++row) EXPECT_EQ(sink.values[row], sink.done[row] ? -1 : row);
  EXPECT_EQ(summary.frames_resumed, 600);
  EXPECT_EQ(summary.frames_ok, frames);
}

TEST_F(Dispatch, AShortLastGroupIsStillAPlainSum) {
  options.frames = {10, 24, 2};
  options.sum = 4;
  options.normalization = 2;
  run(2);
  EXPECT_EQ(sink.values, (std::vector<float>{(10 + 12 + 14 + 16) / 2.0, (18 + 20 + 22) / 2.0}));
  EXPECT_EQ(messages, "the last row adds up 3 frames, not 4\n");
}

TEST_F(Dispatch, AllThreadsShareOneLongSum) {
  options.sum = frames;
  std::latch all_busy(7);
  add_engine("cpu").on_batch = [&, batches = std::make_shared<std::atomic<int>>()](const Batch&) {
    if (++*batches <= 7) all_busy.arrive_and_wait();
  };
  EXPECT_EQ(run(7).devices.at(0).threads, 7);
  EXPECT_EQ(sink.writes, std::vector{1});
  EXPECT_FLOAT_EQ(sink.values[0], 999 * 500);
}

TEST_F(Dispatch, ALongSumKeepsThePiecesOfALostGpu) {
  options.sum = 320;
  sink.done = {false, true, false, false};
  add_engine("cuda:0").on_batch = failing_after(1);
  add_engine("cpu", Role::spare);
  const Summary summary = run(3);
  EXPECT_EQ(sink.values, (std::vector<float>{319 * 160, -1, 1599 * 160, 1959 * 20}));
  EXPECT_EQ(sink.writes, (std::vector{1, 0, 1, 1}));
  EXPECT_GT(summary.devices.at(0).frames, 0);
  EXPECT_EQ(summary.devices.at(0).frames + summary.devices.at(1).frames, frames - 320);
}

TEST_F(Dispatch, ARowWithANegativePixelIsDoneWholeThoughTheGpuIsLostMeanwhile) {
  options.sum = 500;
  options.errors = ErrorModel::poisson;
  FakeEngine& gpu = add_engine("cuda:0");
  gpu.negative_frame = 3;
  gpu.on_batch = [](const Batch& batch) {
    if (!batch.has_pieces) throw DeviceError("it fell off the bus");
  };
  std::atomic<int> whole_rows = 0;
  add_engine("cpu", Role::spare).on_batch = [&](const Batch& batch) {
    if (batch.has_pieces) return;
    EXPECT_EQ(batch.outcomes.size(), 500U);
    ++whole_rows;
  };
  const Summary summary = run(1);
  EXPECT_EQ(whole_rows, 1);
  EXPECT_EQ(sink.values, (std::vector<float>{499 * 250, 1499 * 250}));
  EXPECT_EQ(summary.devices.at(0).frames + summary.devices.at(1).frames, frames);
}

TEST_F(Dispatch, ALongSumShowsProgressAndStopsWithinItsRow) {
  options.sum = frames;
  source.on_open = [&](int64_t frame) {
    if (frame == 600) stop.wait(false);
  };
  on_progress = [&](const Progress& progress) {
    if (progress.done < 500) return;
    stop = true;
    stop.notify_all();
  };
  for (const ErrorModel errors : {ErrorModel::none, ErrorModel::azimuthal}) {
    options.errors = errors;
    stop = false;
    EXPECT_EQ(run(1).frames_not_done(), frames);
    EXPECT_EQ(rows_written(), 0);
  }
}

TEST_F(Dispatch, FewSummedImagesShareTheCpusThreadsThoughAGpuIsNamed) {
  options.sum = 500;
  options.errors = ErrorModel::azimuthal;
  add_engine("cuda:0");
  FakeEngine& cpu = add_engine("cpu", Role::spare);
  cpu.most_rows = 1;
  cpu.on_batch = [](const Batch& batch) { EXPECT_EQ(batch.threads, 8); };
  make_pool(16);
  const auto device_of_job = [&] {
    const std::vector<DeviceUse> uses = run_into(sink).devices;
    return uses.size() == 1 ? uses[0].name : "several";
  };
  EXPECT_EQ(device_of_job(), "cpu");
  options.sum = 100;
  EXPECT_EQ(device_of_job(), "cuda:0");
}

TEST_F(Dispatch, AMissingFrameOutranksItsMonitor) {
  options.frames.stop = 4;
  options.monitor = "i0";
  source.monitor_values = {1, 4, 0, NAN};
  source.on_open = [](int64_t frame) {
    if (frame == 3) throw FrameError(FrameStatus::missing, "gone");
  };
  const Summary summary = run(1);
  EXPECT_EQ(sink.values[1], 0.25);
  ASSERT_EQ(summary.failures.size(), 2U);
  EXPECT_EQ(summary.failures[0].status, FrameStatus::bad_monitor);
  EXPECT_EQ(summary.failures[1].status, FrameStatus::missing);
}

TEST_F(Dispatch, PlansKeepWithinTheBudgetsOfHostAndCard) {
  std::vector<int64_t> offered;
  DevicePool cards(1);
  cards.add({"cuda:0",
             [&](auto, int, int64_t card_bytes) {
               offered.push_back(card_bytes);
               auto engine = make_engine("cuda:0");
               engine->bytes_on_card = 200;
               return engine;
             },
             Role::named, 1000});
  const auto builds_for = [&](DevicePool::Footprint budget, std::string_view keys) {
    PlanCache cache(budget);
    std::string built;
    for (const char key : keys) {
      const auto build = [&](PreparedPlan& fresh) {
        built += key;
        fresh.plan = empty_plan();
      };
      const SourceSetup setup = setup_of(options, source);
      const auto found = cache.get(
          {{key}, nullptr, setup}, build, [&]() -> auto& { return cards; });
      cards.prepare(*found->loaded, {});
    }
    return built;
  };
  options.geometry = std::make_shared<Geometry>();
  const int64_t one_plan = empty_plan()->bytes();
  EXPECT_EQ(builds_for({100 * one_plan, 0.5}, "abcadcb"), "abcdb");
  EXPECT_EQ(offered, (std::vector<int64_t>{1000, 800, 600, 600, 600}));
  EXPECT_EQ(builds_for({one_plan, 1}, "abacab"), "abcb");
}

TEST_F(Dispatch, AutoBringsARealGpuToALongJobAndWarnsOfOneThatFails) {
  std::vector<Gpu> allotted = find_gpus(GpuApi::opencl).gpus;
  if (allotted.empty()) GTEST_SKIP() << "there is no OpenCL device";
  Gpu absent;
  absent.api = GpuApi::opencl;
  absent.index = 99;
  allotted = {allotted[0], absent};
  auto geometry = std::make_shared<Geometry>();
  geometry->detector.pixel1 = geometry->detector.pixel2 = 1e-4;
  geometry->distance = 0.03;
  options.geometry = geometry;
  options.unit = "r_mm";
  options.bins = 1;
  options.solid_angle = false;
  options.threads = 2;
  const Notify keep = [&](const std::string& text) { messages += text; };
  const Observer observer = {[](const std::string&) {}, keep, {}};
  DeviceRequest request = device_request(options);
  request.allotted = allotted;
  Runner runner(request);
  const auto run_job = [&] {
    clear(sink, frames);
    OpenJob open = runner.open(options, {std::shared_ptr<void>(), &source}, observer);
    return runner.run(open, sink, observer);
  };

  source.on_open = [](int64_t) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); };
  EXPECT_GT(run_job().devices.at(0).frames, 0);
  wait_for_starting_gpus();
  const Summary summary = run_job();
  ASSERT_EQ(summary.devices.size(), 2U);
  EXPECT_EQ(summary.devices[1].name, allotted[0].name());
  EXPECT_EQ(rows_written(), frames);
  for (int row = 0; row < frames; ++row) EXPECT_NEAR(sink.values[row], row, 1e-3);
  EXPECT_TRUE(messages.starts_with("opencl:99 cannot be used: ")) << messages;
}

}  // namespace
}  // namespace ringsum
