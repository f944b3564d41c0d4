// The way of rows that an engine has compressed, from a worker to the file.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>

#include "codec/bitshuffle.hpp"
#include "engine/batch_rows.hpp"
#include "geometry/geometry.hpp"
#include "hdf5/handle.hpp"
#include "output/file.hpp"
#include "run/file_job.hpp"
#include "source/memory_source.hpp"

namespace ringsum {
namespace {

constexpr int64_t cake_bins = 6 * 4;
constexpr float unwritten = -7;

// Each bin holds the row's first frame that is given, counted in the batch, plus a tenth of the
// frames in it. Errors are twice that.
class CompressingWorker final : public Worker {
 public:
  explicit CompressingWorker(const Plan& plan) : plan_(plan) {}

  void integrate(const Batch& batch) override {
    const bool wants_any = !batch.chunks.empty();
    if (wants_any) bytes_.clear();
    for (FrameOutcome& outcome : batch.outcomes) outcome.status = FrameStatus::integrated;
    if (wants_any && damaged >= 0) batch.outcomes[damaged] = {FrameStatus::damaged, 0, "torn"};
    for (int64_t row = 0; row < batch.rows(); ++row) {
      const int64_t first = batch.first_frame(row);
      const float value = float(first) + float(batch.first_frame(row + 1) - first) / 10;
      std::fill_n(&batch.intensity[row * plan_.bins()], plan_.bins(), value);
      std::fill_n(&batch.errors[row * plan_.bins()], plan_.bins(), 2 * value);
      if (!wants_any || row % 5 == 3) continue;
      RowChunks& chunks = batch.chunks[row * plan_.reductions.size()];
      EXPECT_TRUE(chunks.is_wanted);
      EXPECT_FALSE((&chunks)[1].is_wanted);
      chunks.intensity = compress(batch.intensity.subspan(row * plan_.bins(), cake_bins));
      chunks.errors = compress(batch.errors.subspan(row * plan_.bins(), cake_bins));
      ++rows_compressed;
    }
    blank_failed_rows(plan_, batch);
  }

  int64_t damaged = -1;
  int64_t rows_compressed = 0;

 private:
  std::span<const uint8_t> compress(std::span<float> values) {
    bytes_.push_back(encode_bitshuffle_lz4(
        {reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes()}, sizeof(float)));
    std::ranges::fill(values, unwritten);
    return bytes_.back();
  }

  const Plan& plan_;
  std::deque<std::vector<uint8_t>> bytes_;
};

class CompressedRows : public testing::Test {
 protected:
  CompressedRows() {
    auto geometry = std::make_shared<Geometry>();
    geometry->detector.pixel1 = geometry->detector.pixel2 = 1e-4;
    geometry->distance = 0.03;
    options.geometry = geometry;
    options.unit = "r_mm";
    options.bins = 6;
    options.azimuthal_bins = 4;
    options.with_1d = true;
    options.errors = ErrorModel::poisson;
    options.compression = Compression::bitshuffle_lz4;
    options.output = testing::TempDir() + "chunks-" + std::to_string(getpid()) + ".h5";
    frames.shape = {8, 8};
    frames.count = 150;  // three leaves of the index
    frames.get = [](int64_t) { return Frame(); };
  }
  ~CompressedRows() override { std::filesystem::remove(options.output); }

  // In one batch. Returns how many rows the worker compressed.
  int64_t write(int64_t damaged) {
    const Notify ignore = [](const std::string&) {};
    const Observer observer = {ignore, ignore, {}};
    Runner runner(device_request(options));
    OpenJob open = runner.open(options, std::make_shared<MemorySource>(frames), observer);
    const std::unique_ptr<Sink> sink = open_output(open, plan_output(open), observer);
    CompressingWorker worker(open.plan());
    worker.damaged = damaged;
    BatchRunner batches(open.plan());
    const Grouping& grouping = open.job.grouping;
    const Rows rows = batches
                          .run(
                              open.job, {0, grouping.rows()}, worker, false, [] { return false; },
                              sink->wanted_chunks())
                          .value();
    sink->write(rows.slice(7, rows.count, grouping));
    sink->write(rows.slice(0, 7, grouping));
    sink->close();
    return worker.rows_compressed;
  }

  // The value that all of the row's bins have.
  float stored(const char* path, int64_t row) const {
    const hdf5::Lock lock;
    const hdf5::Handle file = hdf5::open_read_only(options.output);
    const hdf5::Handle dataset(H5Dopen2(file, path, H5P_DEFAULT), path);
    const std::array<hsize_t, 3> corner = {hsize_t(row), 0, 0};
    haddr_t address = 0;
    hsize_t bytes = 0;
    EXPECT_GE(H5Dget_chunk_info_by_coord(dataset, corner.data(), nullptr, &address, &bytes), 0);
    std::vector<uint8_t> chunk(bytes);
    File::existing(options.output).read(address, std::as_writable_bytes(std::span(chunk)));
    std::vector<float> values(cake_bins);
    decode_bitshuffle_lz4(chunk, sizeof(float),
                          {reinterpret_cast<uint8_t*>(values.data()), cake_bins * sizeof(float)});
    EXPECT_TRUE(std::isnan(values[0]) || std::ranges::count(values, values[0]) == cake_bins);
    return values[0];
  }

  Options options;
  Frames frames;
};

TEST_F(CompressedRows, AreStoredAsTheyComeAmongRowsOfFloats) {
  EXPECT_EQ(write(70), 120);
  for (int64_t row = 0; row < frames.count; ++row) {
    if (row == 70) continue;
    EXPECT_EQ(stored("/entry/data/I", row), float(row) + 0.1F);
    EXPECT_EQ(stored("/entry/data/I_errors", row), 2 * (float(row) + 0.1F));
  }
  EXPECT_TRUE(std::isnan(stored("/entry/data/I", 70)));
}

TEST_F(CompressedRows, GiveWayToARowThatIsRedoneWithoutItsFlaggedFrame) {
  options.sum = 5;
  options.skip_flagged = true;
  EXPECT_EQ(write(11), 24);
  EXPECT_EQ(stored("/entry/data/I", 1), 5.5F);
  EXPECT_EQ(stored("/entry/data/I", 2), 0.4F);
  EXPECT_EQ(stored("/entry/data/I_errors", 2), 0.8F);
  EXPECT_EQ(stored("/entry/data/I", 4), 20.5F);
}

}  // namespace
}  // namespace ringsum
