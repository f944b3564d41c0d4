#include "geometry/detector_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "common/error.hpp"
#include "common/text.hpp"

namespace ringsum {
namespace {

size_t distance_to(const DetectorModel& model, std::string_view key) {
  size_t distance = edit_distance(key, letters_and_digits(model.name));
  if (model.aliases.empty()) return distance;
  for (std::string_view alias : split(model.aliases, '|')) {
    distance = std::min(distance, edit_distance(key, letters_and_digits(alias)));
  }
  return distance;
}

}  // namespace

double binned_pixel(const DetectorFamily& family, double unbinned, int64_t binning) {
  const double listed =
      binning <= std::ssize(family.binned_pixel) ? family.binned_pixel[binning - 1] : 0;
  return listed > 0 ? listed : unbinned * binning;
}

const DetectorModel& find_detector_model(std::string_view name) {
  constexpr size_t longest_name = 64;
  const std::string key = letters_and_digits(name).substr(0, longest_name);
  std::vector<std::pair<size_t, const DetectorModel*>> ranking;
  for (const DetectorModel& model : detector_models()) {
    const size_t distance = distance_to(model, key);
    if (distance == 0) return model;
    if (model.shape.pixels() > 0) ranking.emplace_back(distance, &model);
  }
  std::sort(ranking.begin(), ranking.end());
  throw InputError(fmt::format(
      "the detector {} is unknown, and no file has that name; the nearest known names "
      "are {}, {} and {}. For any plain grid of pixels, write 'Detector: Detector' and "
      "give pixel1 and pixel2 in Detector_config",
      in_quotes(name), ranking[0].second->name, ranking[1].second->name, ranking[2].second->name));
}

}  // namespace ringsum
