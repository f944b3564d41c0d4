// What only a C++ caller can do with an Integrator. The Python tests cover the rest.
#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "codec/filters.hpp"
#include "hdf5/samples.hpp"
#include "ringsum/integrator.hpp"

namespace ringsum {
namespace {

constexpr Shape shape{16, 24};

// Without corrections, a frame of one value has that intensity in every bin.
Options plain_options() {
  Options options;
  options.geometry = parse_geometry(R"({"dist": 0.1, "poni1": 8e-4, "poni2": 1e-3,
      "wavelength": 1e-10, "detector_config": {"pixel1": 1e-4, "pixel2": 1e-4}})");
  options.bins = 4;
  options.solid_angle = false;
  options.devices = {"cpu"};
  return options;
}

Frame flat_frame(int64_t value) {
  const auto pixels = std::make_shared<std::vector<uint16_t>>(shape.pixels(), value);
  return {std::as_bytes(std::span(*pixels)), PixelType::uint16, Codec::none, pixels};
}

TEST(Library, RefusesACardThatIsNotThere) {
  const Integrator integrator(plain_options());
  Frames frames = {shape, 1, flat_frame};
  std::vector<float> row(4, -1);
  const Table on_card = {.data = row.data(), .rows = 1, .bins = 4, .card = Card{99}};
  EXPECT_THROW(integrator.integrate(frames, {.intensity = on_card}), InputError);
  EXPECT_EQ(row[0], -1);
  frames.card = Card{99};
  EXPECT_THROW(integrator.integrate(frames), InputError);
}

TEST(Library, TakesHalfFloatsButNoStridesOnTheHost) {
  const Frames frames = {shape, 2, [](int64_t index) {
                           Frame frame = flat_frame(0x4700);  // 7
                           frame.wide = WideType::float16;
                           if (index == 1) frame.strides = {2, 2 * shape.rows};
                           return frame;
                         }};
  const Result result = Integrator(plain_options()).integrate(frames);
  EXPECT_NEAR(result.intensity[0][1], 7, 1e-4);
  EXPECT_EQ(result.status, (std::vector{FrameStatus::integrated, FrameStatus::damaged}));
}

TEST(Library, RefusesABufferThatOverlapsTheFramesOrTheOtherBuffer) {
  Options options = plain_options();
  options.errors = ErrorModel::poisson;
  const Integrator integrator(options);
  // Each frame is followed by space for its row.
  constexpr int64_t rows = 3, bins = 4;
  const int64_t stride = shape.pixels() + bins;
  std::vector<float> memory(rows * stride + 1, 7);
  const auto get = [&](int64_t index) {
    return Frame{std::as_bytes(std::span(&memory[index * stride], shape.pixels())),
                 PixelType::float32};
  };
  const Frames frames = {shape, rows, get};
  float* const space = &memory[shape.pixels()];
  const Table forwards = {space, rows, bins, stride};
  const Table backwards = {space + (rows - 1) * stride, rows, bins, -stride};
  for (const Table& between : {forwards, backwards}) {
    EXPECT_NEAR(integrator.integrate(frames, {.intensity = between}).intensity[2][1], 7, 1e-4);
    for (const int shift : {-1, 1}) {
      const Table shifted = {between.data + shift, rows, bins, between.stride};
      EXPECT_THROW(integrator.integrate(frames, {.intensity = shifted}), InputError);
      EXPECT_THROW(integrator.integrate(frames, {.sigma = shifted}), InputError);
    }
    std::ranges::fill(memory, 7);
  }
  EXPECT_THROW(integrator.integrate(frames, {.intensity = forwards, .sigma = backwards}),
               InputError);
}

TEST(Library, ThreadsShareOneIntegratorAndOneBuffer) {
  const Integrator integrator(plain_options());
  constexpr int64_t threads = 3, rows_each = 20, bins = 4;
  std::vector<float> all(threads * rows_each * bins);
  std::vector<std::jthread> callers;
  for (int64_t thread = 0; thread < threads; ++thread) {
    callers.emplace_back([&, thread] {
      integrator.integrate({shape, threads * rows_each, flat_frame},
                           {.frames = FrameSlice{thread, {}, threads},
                            .intensity = {&all[thread * bins], rows_each, bins, threads * bins}});
    });
  }
  callers.clear();
  for (int64_t at = 0; at < std::ssize(all); ++at) {
    const int64_t row = at / bins;
    EXPECT_NEAR(all[at], float(row), 1e-4);
  }
}

TEST(Library, NoFrameIsHeldAfterTheCall) {
  const Integrator integrator(plain_options());
  const Frame frame = flat_frame(1);
  for (const int64_t sum : {1, 2}) {
    for (const int64_t count : {1, 40}) {
      integrator.integrate({shape, count, [&](int64_t) { return Frame(frame); }}, {.sum = sum});
      EXPECT_EQ(frame.owner.use_count(), 1);
    }
  }
}

TEST(Library, AFrameErrorFlagsItsFrameAndOthersEndTheCall) {
  const Integrator integrator(plain_options());
  const auto throwing = [](auto thrown) {
    return Frames{shape, 5, [=](int64_t at) { return at == 2 ? throw thrown : flat_frame(at); }};
  };
  const Result result = integrator.integrate(throwing(FrameError(FrameStatus::missing, "dropped")));
  EXPECT_EQ(result.status[2], FrameStatus::missing);
  EXPECT_EQ(result.summary.failures.at(0).cause, "dropped");
  EXPECT_TRUE(std::isnan(result.intensity[2][0]));
  EXPECT_NEAR(result.intensity[3][0], 3, 1e-5);
  EXPECT_THROW(integrator.integrate(throwing(std::out_of_range("mine"))), std::out_of_range);
  EXPECT_NEAR(integrator.integrate({shape, 5, flat_frame}).intensity[4][0], 4, 1e-5);
}

TEST(Library, AStoppedCallLeavesNoStaleRow) {
  Options options = plain_options();
  options.threads = 1;
  std::atomic<bool> stop = false;
  const auto get = [&](int64_t at) {
    stop = at == 100;
    return flat_frame(at);
  };
  Call call;
  call.observer.stop = &stop;
  const Result result = Integrator(options).integrate({shape, 200, get}, call);
  EXPECT_GT(result.summary.frames_ok, 0);
  EXPECT_GE(result.summary.frames_not_done(), 99);
  for (int64_t row = 0; row < 200; ++row) {
    EXPECT_EQ(std::isnan(result.intensity[row][0]), result.status[row] != FrameStatus::integrated);
  }
}

TEST(Library, TheCallersHdf5FiltersStay) {
  const auto keep = [](unsigned, size_t, const unsigned*, size_t size, size_t*, void**) {
    return size;
  };
  // Told from ours by having no decoder.
  const H5Z_class2_t callers{H5Z_CLASS_T_VERS, filter_id::lz4, 1, 0, "", nullptr, nullptr, keep};
  ASSERT_GE(H5Zregister(&callers), 0);
  hdf5::lend_filters();
  unsigned abilities = 0;
  H5Zget_filter_info(filter_id::lz4, &abilities);
  EXPECT_EQ(abilities, H5Z_FILTER_CONFIG_ENCODE_ENABLED);
  EXPECT_GT(H5Zfilter_avail(filter_id::zstd), 0);
}

TEST(Library, RefusesWhatDoesNotFit) {
  Options options = plain_options();
  const Integrator integrator(options);
  const Frames frames{shape, 2, flat_frame};
  std::vector<float> buffer(8);
  EXPECT_THROW(integrator.integrate(frames, {.intensity = {buffer.data(), 1, 4}}), InputError);
  EXPECT_THROW(integrator.integrate(frames, {.intensity = {buffer.data(), 2, 4, 3}}), InputError);
  EXPECT_THROW(integrator.integrate(frames, {.sigma = {buffer.data(), 2, 4}}), InputError);
  EXPECT_THROW(integrator.integrate({shape, 2, {}}), InputError);
  EXPECT_THROW(integrator.integrate({{0, 5}, 2, flat_frame}), InputError);
  EXPECT_THROW(integrator.integrate_files({}), InputError);
  EXPECT_EQ(integrator.integrate({{16, 25}, 1, flat_frame}).status[0], FrameStatus::damaged);

  options.masks = {"short"};
  options.masks_in_memory["short"] = std::make_shared<Mask>(Mask{shape, {1, 0}});
  EXPECT_THROW(Integrator{options}, InputError);
}

}  // namespace
}  // namespace ringsum
