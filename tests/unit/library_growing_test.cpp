// A source that arrives piecemeal must give the output of a finished one.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <map>
#include <sstream>

#include "codec/memory_bytes.hpp"
#include "hdf5/handle.hpp"
#include "library/memory_sink.hpp"
#include "output/output_state.hpp"
#include "ringsum/error.hpp"
#include "run/file_job.hpp"
#include "weights/build_plan.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

constexpr int64_t all_frames = 48, frames_per_scan = 24, frames_per_file = 6;

void unheard(const std::string& /*notice*/) {}

// Two scans of four files each. It lists only what has arrived.
class ArrivingSource : public Source {
 public:
  ArrivingSource(int64_t frames_at_once, bool promises, fs::path folder = "/absent")
      : at_once_(frames_at_once), promises_(promises), folder_(std::move(folder)) {
    parts_.reserve(all_frames);
    arrive();
  }

  Shape shape() const override { return {8, 8}; }
  std::optional<int64_t> promised_frames() const override {
    return promises_ ? std::optional(all_frames) : std::nullopt;
  }
  Arrived wait_beyond(int64_t frames, const std::stop_token& /*stop*/) const override {
    if (frames == all_frames) return {frames, true};
    if (frames == arrived_) arrive();
    return {arrived_, at_once_ == all_frames};
  }
  const std::vector<SourcePart>& parts() const override { return parts_; }
  FrameOrigin origin(int64_t frame) const override {
    return {frame / frames_per_file, frame % frames_per_file};
  }
  std::vector<fs::path> files() const override {
    std::vector<fs::path> files;
    files.reserve(parts_.size());
    for (const SourcePart& part : parts_) files.push_back(part.file);
    return files;
  }
  std::vector<ScanSpan> scan_spans() const override {
    std::vector<ScanSpan> spans = {{"first", 0, frames_per_scan, "a title"}};
    if (promises_ || arrived_ > frames_per_scan) {
      spans.push_back({"second", frames_per_scan, frames_per_scan});
    }
    return spans;
  }
  EncodedFrame open_frame(int64_t frame, const PixelRules& /*rules*/) const override {
    if (frame >= arrived_) ADD_FAILURE() << "frame " << frame << " has not arrived";
    if (frame == 13) throw FrameError(FrameStatus::damaged, "it is unlucky");
    std::vector<uint32_t> pixels(shape().pixels());
    for (size_t pixel = 0; pixel < pixels.size(); ++pixel) pixels[pixel] = frame * 7 + pixel;
    const auto* bytes = reinterpret_cast<const uint8_t*>(pixels.data());
    EncodedFrame encoded;
    encoded.bytes = std::make_shared<MemoryBytes>(std::vector(bytes, bytes + 4 * pixels.size()));
    return encoded;
  }
  Mask pixel_mask() const override { return {}; }
  StatedGeometry geometry() const override {
    StatedGeometry stated;
    stated.detector.pixel1 = stated.detector.pixel2 = 1e-3;
    stated.detector.shape = shape();
    stated.distance = 0.1;
    stated.poni1 = stated.poni2 = 4e-3;
    stated.wavelength = 1e-10;
    return stated;
  }
  FrameValues monitor(const std::string& name) const override {
    FrameValues values = {name, "counts", std::vector<double>(arrived_)};
    for (int64_t frame = 0; frame < arrived_; ++frame) values.values[frame] = 1 + 0.25 * frame;
    return values;
  }
  std::vector<FrameValues> motors_and_counters() const override {
    return {monitor("ramp"), {"stage", "mm", {}, 0, {1.5, 2.5}}};
  }

 private:
  void arrive() const {
    const int64_t frames = std::min(all_frames, arrived_ + at_once_);
    for (int64_t file = std::ssize(parts_); file * frames_per_file < frames; ++file) {
      parts_.push_back({folder_ / (std::to_string(file) + ".h5"),
                        file < 4 ? "/1.1/data" : "/2.1/data", file * frames_per_file,
                        frames_per_file});
    }
    arrived_ = frames;
  }

  int64_t at_once_;
  bool promises_;
  fs::path folder_;
  mutable std::atomic<int64_t> arrived_ = 0;
  mutable std::vector<SourcePart> parts_;
};

// Every dataset, as libhdf5 reads it, but for those that tell of the run itself.
using Content = std::map<std::string, std::vector<std::string>>;

Content read_content(const fs::path& path) {
  const auto visit = [](hid_t file, const char* link, const H5L_info_t*, void* found) -> herr_t {
    const std::string name = link;
    const hdf5::Handle dataset(H5Dopen2(file, link, H5P_DEFAULT));
    if (!dataset.valid() || name.ends_with("/date") || name.ends_with("/fingerprint") ||
        name.ends_with("/counters"))
      return 0;
    std::vector<std::string> values = hdf5::read_strings(dataset);
    for (const double number : hdf5::read_numbers(dataset)) {
      values.push_back((std::ostringstream() << std::hexfloat << number).str());
    }
    static_cast<Content*>(found)->emplace(name, std::move(values));
    return 0;
  };
  const hdf5::Lock lock;
  Content content;
  hdf5::check(H5Lvisit(hdf5::open_read_only(path), H5_INDEX_NAME, H5_ITER_INC, visit, &content),
              "listing it");
  return content;
}

// By row, as a text output's files sort.
std::vector<std::string> read_texts(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != ".csv") continue;
    files[entry.path().filename()] =
        (std::ostringstream() << std::ifstream(entry.path()).rdbuf()).str();
  }
  std::vector<std::string> texts;
  texts.reserve(files.size());
  for (const auto& [name, text] : files) texts.push_back(name + text);
  return texts;
}

class Growing : public testing::Test {
 protected:
  Growing() {
    fs::create_directories(folder / "finished");
    fs::create_directories(folder / "grown");
    options.unit = "2th_deg";
    options.bins = 5;
    options.monitor = "ramp";
  }
  ~Growing() override { fs::remove_all(folder); }

  // Gives each row its own number in every bin. Stops, as a kill would, once `most_rows` have come.
  // Returns how many it wrote.
  int64_t write_rows(const Source& source, const fs::path& path, int64_t most_rows = all_frames,
                     IfPresent if_present = IfPresent::refuse) {
    options.output = path;
    Job job = make_job(options, source, unheard);
    const Recipe recipe = load_recipe(options, setup_of(options, source), unheard);
    const std::shared_ptr<const Plan> plan = build_plan(recipe, 1);
    RowDescriber describer;
    const auto sink =
        open_sink(path, describe(options, job, recipe, *plan), describer.next(job), if_present);
    const std::vector<bool> done = sink->rows_done();
    int64_t written = 0;
    for (int64_t row = 0;;) {
      for (; row < job.grouping.rows(); ++row) {
        if (row < std::ssize(done) && done[row]) continue;
        const std::vector<float> bins(plan->bins(), static_cast<float>(row));
        const std::vector<FrameStatus> statuses(job.grouping.frames_in(row));
        const std::vector<int32_t> counts(statuses.size(), 2);
        sink->write({row, 1, bins, {}, statuses, counts, {}, counts});
        ++written;
      }
      if (job.is_final() || row >= most_rows) break;
      job.extend(source.wait_beyond(job.arrived(), {}), unheard);
      sink->grow(describer.next(job));
    }
    sink->close();
    return written;
  }

  OutputState inspect(const Source& source, const fs::path& path) {
    options.output = path;
    const Job job = make_job(options, source, unheard);
    const Recipe recipe = load_recipe(options, setup_of(options, source), unheard);
    return inspect_output(path, describe(options, job, recipe, *build_plan(recipe, 1)),
                          RowDescriber().next(job));
  }

  OpenJob open(int64_t frames_at_once) {
    const bool promises = frames_at_once == all_frames;
    return runner.open(options, std::make_shared<ArrivingSource>(frames_at_once, promises),
                       observer);
  }

  static DeviceRequest two_cpu_threads() {
    Options devices;
    devices.devices = {"cpu"};
    devices.threads = 2;
    return device_request(devices);
  }

  Runner runner{two_cpu_threads()};
  const Observer observer = {unheard, unheard, {}};
  Options options;
  const fs::path folder = fs::temp_directory_path() / ("growing-" + std::to_string(getpid()));
  const fs::path finished = folder / "finished/r.h5", grown = folder / "grown/r.h5";
};

TEST_F(Growing, ARunnerGivesTheSameFileAndTables) {
  options.errors = ErrorModel::poisson;
  options.overwrite = true;
  using Kind = FrameGroup::Kind;
  for (const FrameGroup& group : {FrameGroup{}, FrameGroup{Kind::frames, 3}, FrameGroup{Kind::scan},
                                  FrameGroup{Kind::step, 1, "ramp", 1}}) {
    options.sum_by = group;
    std::vector<std::vector<uint32_t>> tables;
    std::vector<Result> results;
    for (const int64_t at_once : {all_frames, int64_t{5}}) {
      options.output = at_once == all_frames ? finished : grown;
      OpenJob to_file = open(at_once);
      const Summary summary = run_to_file(runner, to_file, observer);
      EXPECT_EQ(summary.error, "");
      EXPECT_EQ(summary.frames_ok, all_frames - 1);

      OpenJob job = open(at_once);
      Result& result = results.emplace_back();
      MemorySink sink(describe_layout(options, job.job, *job.prepared->recipe, job.plan()),
                      job.first_rows(), {}, result);
      runner.run(job, sink, observer);
      std::vector<uint32_t>& bits = tables.emplace_back(result.sigma.rows * options.bins);
      std::memcpy(bits.data(), result.sigma.data, bits.size() * sizeof(float));
    }
    EXPECT_EQ(read_content(grown), read_content(finished));
    EXPECT_EQ(tables[1], tables[0]);
    EXPECT_EQ(results[1].status, results[0].status);
    EXPECT_EQ(results[1].rows.point, results[0].rows.point);
    EXPECT_EQ(results[1].rows.frames_used, results[0].rows.frames_used);
    EXPECT_EQ(results[1].motors.at(0).values, results[0].motors.at(0).values);
    EXPECT_EQ(results[1].motors.at(1).standing, (std::vector{1.5, 2.5}));
  }
}

TEST_F(Growing, AnOutputIsKnownForWhatItIs) {
  using Kind = OutputState::Kind;
  const ArrivingSource source(all_frames, true, folder);
  for (const fs::path& file : source.files()) std::ofstream(file) << "frames";
  for (const fs::path& path : {grown, folder / "grown/r.csv"}) {
    options.bins = 5;
    EXPECT_EQ(inspect(source, path).kind, Kind::absent);
    write_rows(source, path);
    EXPECT_EQ(inspect(source, path).kind, Kind::complete);
    options.bins = 6;
    const OutputState state = inspect(source, path);
    EXPECT_EQ(state.kind, Kind::stale);
    EXPECT_NE(state.reason.find("--bins: 6"), std::string::npos) << state.reason;
  }
  write_rows(ArrivingSource(8, true, folder), grown, 8, IfPresent::overwrite);
  EXPECT_EQ(inspect(source, grown).kind, Kind::incomplete);
  // Results whose raw files are gone cannot be made again.
  fs::remove(source.files().front());
  options.bins = 7;
  EXPECT_EQ(inspect(source, grown).kind, Kind::foreign);
  std::ofstream(finished) << "notes";
  EXPECT_EQ(inspect(source, finished).kind, Kind::foreign);
}

TEST_F(Growing, AFileHoldsWhatAFinishedSourceGives) {
  for (const int64_t sum : {1, 4}) {
    options.sum = sum;
    write_rows(ArrivingSource(all_frames, true), finished, all_frames, IfPresent::overwrite);
    const Content wanted = read_content(finished);
    ASSERT_EQ(wanted.at("entry/frames/files").size(), 8);
    for (const bool promises : {false, true}) {
      write_rows(ArrivingSource(5, promises), grown, all_frames, IfPresent::overwrite);
      EXPECT_EQ(read_content(grown), wanted) << sum << ' ' << promises;
    }
  }
}

TEST_F(Growing, AFileShowsWhatHasArrivedOrIsPromised) {
  write_rows(ArrivingSource(5, false), grown, 10);
  Content content = read_content(grown);
  EXPECT_EQ(content["entry/data/I"].size(), 10 * options.bins);
  EXPECT_EQ(content["entry/frames/status"].size(), 10);
  EXPECT_EQ(content["entry/frames/files"],
            (std::vector<std::string>{"/absent/0.h5", "/absent/1.h5"}));

  write_rows(ArrivingSource(5, true), grown, 10, IfPresent::overwrite);
  content = read_content(grown);
  ASSERT_EQ(content["entry/frames/status"].size(), all_frames);
  EXPECT_EQ(std::stod(content["entry/frames/status"][10]), 4);
  EXPECT_EQ(content["entry/frames/monitor"][10], "nan");
}

TEST_F(Growing, ARunThatStoppedIsResumedOnceMoreHasArrived) {
  options.sum = 2;
  write_rows(ArrivingSource(all_frames, true), finished);
  for (const bool promises : {false, true}) {
    ASSERT_EQ(write_rows(ArrivingSource(8, promises), grown, 8, IfPresent::overwrite), 8);
    EXPECT_THROW(write_rows(ArrivingSource(8, promises), grown, all_frames, IfPresent::resume),
                 InputError);
    const ArrivingSource later(promises ? all_frames : 20, promises);
    EXPECT_EQ(write_rows(later, grown, all_frames, IfPresent::resume), 16);
    EXPECT_EQ(read_content(grown), read_content(finished));
  }
}

TEST_F(Growing, TextGetsTheSameFiles) {
  options.frames.step = 3;
  write_rows(ArrivingSource(all_frames, true), folder / "finished/r.csv");
  write_rows(ArrivingSource(20, false), folder / "grown/r.csv");
  EXPECT_EQ(read_texts(folder / "finished").size(), 16);
  EXPECT_EQ(read_texts(folder / "grown"), read_texts(folder / "finished"));
}

TEST_F(Growing, WhatNeedsTheCountIsRefused) {
  const ArrivingSource source(5, false);
  options.frames.start = -3;
  EXPECT_THROW(make_job(options, source, unheard), InputError);
  options.frames.start = 0;
  options.map = {6, 8};
  EXPECT_THROW(make_job(options, source, unheard), InputError);
}

}  // namespace
}  // namespace ringsum
