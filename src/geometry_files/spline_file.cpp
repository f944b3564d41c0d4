// Fit2D's spline files.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "common/limits.hpp"
#include "common/text.hpp"
#include "geometry_files/detectors.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

class SplineText {
 public:
  SplineText(std::string_view bytes, const std::filesystem::path& origin)
      : text_(lower_case(plain_text(bytes))), origin_(origin.string()) {}

  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError(fmt::format("the spline file {}: {}", origin_, cause));
  }

  // The numbers between a heading and the next.
  std::vector<double> section(std::string_view heading, size_t at_least) const {
    const size_t start = text_.find(lower_case(heading));
    if (start == std::string::npos) {
      refuse(fmt::format("it has no {} section, so it is cut short or not Fit2D's", heading));
    }
    std::vector<double> numbers;
    for (std::string_view line :
         split(std::string_view(text_).substr(start + heading.size()), '\n')) {
      line = trim(line);
      if (!line.empty() && line.front() >= 'a' && line.front() <= 'z') break;
      append_numbers(line, numbers);
    }
    if (numbers.size() < at_least) refuse(fmt::format("its {} section is cut short", heading));
    return numbers;
  }

 private:
  // Fortran's fixed columns leave no space before a minus sign.
  void append_numbers(std::string_view line, std::vector<double>& numbers) const {
    const auto starts_another = [&](size_t i) {
      return line[i] == ' ' || line[i] == '\t' || (line[i] == '-' && line[i - 1] != 'e');
    };
    while (!line.empty()) {
      size_t length = 1;
      while (length < line.size() && !starts_another(length)) ++length;
      const auto number = parse_number(line.substr(0, length));
      if (!number || !(std::abs(*number) < 1e9)) {
        refuse(fmt::format("{} is not a usable number", in_quotes(line.substr(0, length))));
      }
      numbers.push_back(*number);
      line = trim(line.substr(length));
    }
  }

  std::string text_;
  std::string origin_;
};

bool usable(const std::vector<double>& knots) {
  const size_t last = knots.size() - spline_order;
  return std::is_sorted(knots.begin(), knots.end()) &&
         knots[spline_order - 1] < knots[spline_order] && knots[last - 1] < knots[last];
}

SplineSurface read_surface(const SplineText& text, std::string_view heading) {
  std::vector<double> numbers = text.section(heading, 2);
  const auto x_count = static_cast<int64_t>(numbers[0]);
  const auto y_count = static_cast<int64_t>(numbers[1]);
  if (std::min(x_count, y_count) < int64_t{2 * spline_order}) {
    text.refuse(fmt::format("its {} section has too few knots for a cubic spline", heading));
  }
  const int64_t coefficients =
      (x_count - int64_t{spline_order}) * (y_count - int64_t{spline_order});
  const int64_t needed = x_count + y_count + coefficients;
  if (std::ssize(numbers) - 2 != needed) {
    text.refuse(fmt::format("its {} section has {} numbers where {} x {} knots need {}", heading,
                            numbers.size() - 2, x_count, y_count, needed));
  }
  for (double& number : numbers)
    number = static_cast<float>(number);  // as Fit2D and pyFAI hold them
  const auto x = numbers.begin() + 2;
  const auto y = x + x_count;
  SplineSurface surface{{x, y}, {y, y + y_count}, {y + y_count, numbers.end()}};
  if (!usable(surface.x_knots) || !usable(surface.y_knots)) {
    text.refuse(fmt::format("the knots of its {} section do not ascend", heading));
  }
  return surface;
}

}  // namespace

Spline read_spline(const std::filesystem::path& path) {
  return parse_spline(read_small_file(path, "spline file"), path);
}

Spline parse_spline(std::string_view bytes, const std::filesystem::path& origin) {
  const SplineText text(bytes, origin);
  const std::vector<double> region = text.section("VALID REGION", 4);
  const std::vector<double> sizes = text.section("GRID SPACING, X-PIXEL SIZE, Y-PIXEL SIZE", 3);
  Spline spline{.path = origin,
                .x_min = region[0],
                .y_min = region[1],
                .x_max = region[2],
                .y_max = region[3],
                .pixel1 = sizes[2] * 1e-6,
                .pixel2 = sizes[1] * 1e-6,
                .along_x = read_surface(text, "X-DISTORTION"),
                .along_y = read_surface(text, "Y-DISTORTION")};
  const Shape shape = spline.shape();
  if (shape.rows < 1 || shape.columns < 1 || shape.pixels() > limits::frame_pixels) {
    text.refuse(fmt::format("its valid region, {} pixels, is impossible", to_string(shape)));
  }
  if (spline.pixel1 <= 0 || spline.pixel2 <= 0) text.refuse("its pixel sizes must be positive");
  return spline;
}

}  // namespace ringsum
