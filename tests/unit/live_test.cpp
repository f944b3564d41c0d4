// The loop from scan to scan, on a feed that the test plays.
#include "live/live.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <fstream>

#include "codec/memory_bytes.hpp"
#include "hdf5/node.hpp"
#include "live/metered_sink.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

struct Played {
  int64_t number = 1;
  int64_t frames = 4;  // that come, one at a time
  std::optional<int64_t> promised{};
  bool ends = true;  // otherwise it then waits for a stop
  bool has_geometry = true;
};

class PlayedSource : public Source {
 public:
  PlayedSource(Played played, std::atomic<int64_t>& released)
      : played_(played), released_(released) {}

  Shape shape() const override { return {4, 4}; }
  std::optional<int64_t> promised_frames() const override { return played_.promised; }
  Arrived wait_beyond(int64_t frames, const std::stop_token& stop) const override {
    if (frames < played_.frames) return {frames + 1, false};
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait(lock, stop, [&] { return played_.ends; });
    return {frames, played_.ends};
  }
  void release(const FrameSelection& frames) const override { released_ += frames.count; }
  const std::vector<SourcePart>& parts() const override { return parts_; }
  FrameOrigin origin(int64_t frame) const override { return {0, frame}; }
  std::vector<fs::path> files() const override { return {}; }
  EncodedFrame open_frame(int64_t frame, const PixelRules& /*rules*/) const override {
    const std::vector<uint32_t> pixels(16, 100 * played_.number + frame);
    const auto* bytes = reinterpret_cast<const uint8_t*>(pixels.data());
    EncodedFrame encoded;
    encoded.bytes = std::make_shared<MemoryBytes>(std::vector(bytes, bytes + 4 * pixels.size()));
    return encoded;
  }
  Mask pixel_mask() const override { return {}; }
  StatedGeometry geometry() const override {
    if (!played_.has_geometry) throw InputError("it states no geometry");
    StatedGeometry stated;
    stated.detector.pixel1 = stated.detector.pixel2 = 1e-3;
    stated.detector.shape = shape();
    stated.distance = 0.1;
    stated.poni1 = stated.poni2 = 2e-3;
    stated.wavelength = 1e-10;
    return stated;
  }
  FrameValues monitor(const std::string& /*name*/) const override { return {}; }
  std::vector<FrameValues> motors_and_counters() const override { return {}; }

 private:
  Played played_;
  std::atomic<int64_t>& released_;
  std::vector<SourcePart> parts_ = {{"ipc://played", "", 0, 0}};
};

struct PlayedFeed : ScanFeed {
  std::optional<FedScan> next(const std::stop_token& /*stop*/) override {
    if (scans.empty()) return std::nullopt;
    const Played played = scans.front();
    scans.pop_front();
    return FedScan{{.name = "a series", .number = played.number},
                   std::make_shared<PlayedSource>(played, *released),
                   [](int64_t) { return FedScan::Clock::now(); }};
  }

  std::deque<Played> scans;
  std::atomic<int64_t>* released = nullptr;
};

class Live : public testing::Test {
 protected:
  Live() {
    fs::create_directories(folder);
    options.inputs = {"ipc://played"};
    options.output = folder / "run_{scan}.h5";
    options.unit = "2th_deg";
    options.bins = 1;
    options.solid_angle = false;
    options.devices = {"cpu"};
    options.threads = 1;
    live.max_frames = 100;
    events.ended = [this](const LiveScan& scan) { ended.push_back(scan); };
  }
  ~Live() override { fs::remove_all(folder); }

  LiveSummary play(const std::deque<Played>& scans) {
    Runner runner(device_request(options));
    const auto unheard = [](const std::string&) {};
    return run_live(runner, options, live, {unheard, unheard, {}, &stop}, events,
                    [&](const FeedOptions&) {
                      auto feed = std::make_unique<PlayedFeed>();
                      feed->scans = scans;
                      feed->released = &released;
                      return feed;
                    });
  }

  std::vector<double> read(const char* file, const char* path) const {
    std::vector<double> values = (hdf5::Node::root(folder / file) / "entry" / path).numbers();
    for (double& value : values) value = std::round(value);
    return values;
  }

  const fs::path folder = fs::temp_directory_path() / ("live-" + std::to_string(getpid()));
  Options options;
  LiveOptions live;
  LiveObserver events;
  std::vector<LiveScan> ended;
  std::atomic<bool> stop = false;
  std::atomic<int64_t> released = 0;
};

using Numbers = std::vector<double>;

TEST_F(Live, EachSeriesGetsAFreeNameAndARefusedOneStopsNoOther) {
  std::ofstream(folder / "run_7.h5") << "notes";
  const LiveSummary summary =
      play({{7, 2}, {.number = 8, .has_geometry = false}, {7, 3, 3}, {9, 1}});
  EXPECT_EQ(summary.error, "");
  EXPECT_EQ(summary.scans, 4);
  EXPECT_EQ(summary.scans_refused, 1);
  EXPECT_EQ(summary.scans_unfinished, 0);
  EXPECT_EQ(ended.at(1).refusal, "it states no geometry");
  EXPECT_EQ(ended.at(2).latency.rows, 3);
  EXPECT_EQ(fs::file_size(folder / "run_7.h5"), 5);
  EXPECT_EQ(read("run_7_2.h5", "data/I"), (Numbers{700, 701}));
  EXPECT_EQ(read("run_7_3.h5", "data/I"), (Numbers{700, 701, 702}));
  EXPECT_EQ(read("run_9.h5", "live/finished"), Numbers{1});
}

TEST_F(Live, OverwritingSparesTheResultsOfThisRun) {
  options.overwrite = true;
  play({{1, 1}});
  play({{1, 2}, {1, 3}});
  EXPECT_EQ(read("run_1.h5", "frames/status").size(), 2);
  EXPECT_EQ(read("run_1_2.h5", "frames/status").size(), 3);
}

TEST_F(Live, ItEndsAfterTheScansAskedFor) {
  live.stop_after = 2;
  EXPECT_EQ(play({{1}, {2}, {3}}).scans, 2);
  options.output = folder / "only.h5";
  EXPECT_EQ(play({{1}, {2}}).scans, 1);
}

TEST_F(Live, AStopFinishesWhatHasArrived) {
  Numbers finished_meanwhile;
  events.status = [&](const LiveStatus& status) {
    if (status.frames_done < 3 || stop) return;
    finished_meanwhile = read("run_1.h5", "live/finished");
    stop = true;
  };
  const LiveSummary summary = play({{1, 3, 5, false}, {2}});
  EXPECT_EQ(finished_meanwhile, Numbers{0});
  EXPECT_EQ(summary.scans, 1);
  EXPECT_EQ(summary.scans_unfinished, 1);
  EXPECT_EQ(ended.at(0).summary.frames_not_done(), 2);
  EXPECT_EQ(read("run_1.h5", "frames/status"), (Numbers{0, 0, 0, 4, 4}));
}

TEST_F(Live, FramesThatArePassedOverAreReleased) {
  options.frames = {3, std::nullopt, 4};
  live.max_frames = 3;
  play({{1, 50}});
  EXPECT_EQ(read("run_1.h5", "data/I"), (Numbers{103, 107, 111}));
  EXPECT_EQ(released, 12);
}

TEST_F(Live, AnObserverThatThrowsStopsTheRun) {
  events.started = [](const LiveScan&) { throw std::domain_error("the caller's"); };
  EXPECT_THROW(play({{.ends = false}}), std::domain_error);
}

TEST_F(Live, WhatCannotWorkIsRefusedBeforeAnyScan) {
  const Options usual = options;
  const std::vector<std::function<void()>> slips = {[&] { options.output = folder / "{stem}.h5"; },
                                                    [&] { options.output = folder / "a.xy"; },
                                                    [&] { options.frames.start = -1; },
                                                    [&] { options.monitor = "i0"; },
                                                    [&] { options.resume = true; },
                                                    [&] {
                                                      options.map_by = {"y", "x"};
                                                    }};
  for (const auto& slip : slips) {
    options = usual;
    slip();
    EXPECT_THROW(play({{1}}), InputError);
  }
  EXPECT_TRUE(fs::is_empty(folder));
}

TEST(LiveFigures, SizesAndLatencies) {
  EXPECT_EQ(size_in_bytes("2G"), int64_t{2} << 30);
  EXPECT_EQ(size_in_bytes("1500"), 1500);
  for (const char* text : {"", "G", "0", "-1M", "1.5G", "2GiB", "9999999T"}) {
    EXPECT_THROW(size_in_bytes(text), InputError) << text;
  }
  LatencyHistogram latencies;
  for (int row = 1; row <= 200; ++row) latencies.add(row * 1e-3);
  const Latency latency = latencies.summary();
  EXPECT_NEAR(latency.median, 0.1025, 0.0025);
  EXPECT_NEAR(latency.percentile_99, 0.199, 0.0011);
  EXPECT_EQ(latency.longest, 0.2);
}

}  // namespace
}  // namespace ringsum
