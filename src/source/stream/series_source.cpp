// A series as a Source.
#include <fmt/format.h>

#include "ringsum/error.hpp"
#include "source/stream/series.hpp"

namespace ringsum::stream {
namespace {

class SeriesSource final : public Source {
 public:
  SeriesSource(std::shared_ptr<Series> series, SeriesFacts facts, const std::string& address)
      : series_(std::move(series)),
        facts_(std::move(facts)),
        parts_{{address, "", 0, series_->limit()}} {}
  ~SeriesSource() override { series_->abandon(); }

  Shape shape() const override { return facts_.settings.shape.value_or(Shape{}); }
  std::optional<int64_t> promised_frames() const override {
    return series_->is_promised() ? std::optional(series_->limit()) : std::nullopt;
  }
  Arrived wait_beyond(int64_t frames, const std::stop_token& stop) const override {
    return series_->wait_beyond(frames, stop);
  }
  FrameFacts facts(const FrameSelection& frames) const override {
    FrameFacts found = Source::facts(frames);
    found.values = {{"elapsed_time", "s", series_->elapsed(frames)}};
    return found;
  }
  void release(const FrameSelection& frames) const override { series_->release(frames); }

  const std::vector<SourcePart>& parts() const override { return parts_; }
  FrameOrigin origin(int64_t frame) const override { return {0, frame}; }
  std::vector<std::filesystem::path> files() const override { return {}; }
  std::vector<ScanSpan> scan_spans() const override {
    return {{.name = series_name(facts_.number),
             .frames = series_->limit(),
             .start_time = facts_.settings.arm_date,
             .number = facts_.number}};
  }

  EncodedFrame open_frame(int64_t frame, const PixelRules& /*rules*/) const override {
    EncodedFrame opened = series_->open(frame);
    const PixelType type = opened.format.type;
    opened.format = facts_.settings.format;
    opened.format.type = type;
    // Jungfraujoch marks a bad pixel of a signed type with the lowest value.
    visit_pixel_type(type, [&]<class T>(T) {
      if (facts_.is_jungfraujoch && std::is_signed_v<T> && std::is_integral_v<T>) {
        opened.format.lowest_valid = double(std::numeric_limits<T>::lowest()) + 1;
      }
    });
    return opened;
  }

  Mask pixel_mask() const override { return facts_.mask ? *facts_.mask : Mask(); }

  StatedGeometry geometry() const override {
    const Settings& stated = facts_.settings;
    const auto require = [](bool holds, const char* lack) {
      if (!holds) throw InputError(fmt::format("the stream {}; give a geometry with --poni", lack));
    };
    require(stated.distance > 0, "states no distance");
    require(stated.beam_x != 0 || stated.beam_y != 0, "states no beam centre");
    require(stated.pixel_width > 0 && stated.pixel_height > 0, "states no pixel size");
    require(!stated.is_tilted, "says that the detector is tilted");
    StatedGeometry found;
    found.origin = "the stream's start message (its distance and beam centre, with no tilt)";
    found.detector.shape = shape();
    found.detector.pixel1 = stated.pixel_height;
    found.detector.pixel2 = stated.pixel_width;
    found.detector.flags_invalid_pixels = stated.format.flags_invalid_pixels;
    found.distance = stated.distance;
    found.poni1 = stated.beam_y * stated.pixel_height;
    found.poni2 = stated.beam_x * stated.pixel_width;
    if (stated.angstroms > 0) found.wavelength = stated.angstroms * 1e-10;
    return found;
  }

  FrameValues monitor(const std::string& path) const override {
    throw InputError(fmt::format("a stream has no counter '{}'", path));
  }
  std::vector<FrameValues> motors_and_counters() const override { return {}; }

 private:
  std::shared_ptr<Series> series_;
  SeriesFacts facts_;
  std::vector<SourcePart> parts_;
};

}  // namespace

std::string series_name(int64_t number) { return fmt::format("series {}", number); }

FedScan scan_of(const std::shared_ptr<Series>& series, SeriesFacts facts,
                const std::string& address) {
  ListedScan listed = {.name = series_name(facts.number), .number = facts.number};
  return {std::move(listed), std::make_shared<SeriesSource>(series, std::move(facts), address),
          [series](int64_t frame) { return series->arrival(frame); }};
}

}  // namespace ringsum::stream
