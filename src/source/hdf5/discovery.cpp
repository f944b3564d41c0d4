#include "source/hdf5/discovery.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <functional>
#include <set>

#include "common/limits.hpp"
#include "common/names.hpp"
#include "common/text.hpp"
#include "hdf5/samples.hpp"
#include "source/files/pixels.hpp"
#include "source/files/scan.hpp"
#include "source/hdf5/site.hpp"

namespace ringsum::hdf5 {
namespace {

// Only the finds of the highest rank compete.
enum class Rank : uint8_t { correction, line_stack, array, array_stack, image, image_stack };

struct Find {
  std::string path;
  Rank rank;
  std::vector<int64_t> sizes;  // empty for numbered links

  double image_count() const {
    double count = 1;
    for (size_t axis = 0; axis + 2 < sizes.size(); ++axis)
      count *= static_cast<double>(sizes[axis]);
    return count;
  }
};

// A link that leads nowhere, or an object that libhdf5 cannot read.
struct Loss {
  std::string path;
  std::string cause;
  Rank rank;  // that the frames it may hold would have
};

bool holds_only_metadata(const std::string& group) {
  static const std::set<std::string, std::less<>> names = {"ndattributes",    "metadata",
                                                           "positioners",     "positioners_start",
                                                           "transformations", "_dectris"};
  return names.contains(lower_case(group)) || group.starts_with("detectorModule_");
}

bool is_marked(const Node& group, const std::string& name) {
  return name == "data" || group.attribute("signal") == name;
}

bool is_one_of(const std::string& name, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, lower_case(name)) != words.end();
}

bool is_correction(const Node& group, const std::string& name) {
  if (names_a_correction(name) || group.path().ends_with("/detectorSpecific")) return true;
  // The other arrays that NXdetector and CXI give for each pixel.
  return is_one_of(name, {"angular_calibration", "azimuthal_angle", "background", "distance",
                          "efficiency", "gain", "gain_setting", "pedestal", "pixel_corners",
                          "polar_angle", "solid_angle", "x_pixel_offset", "x_pixel_size",
                          "y_pixel_offset", "y_pixel_size", "z_pixel_offset"}) &&
         is_detector(group) && !is_marked(group, name);
}

// The `data` of such a group is no likelier to be the frames than an unmarked array is.
bool holds_a_correction(const Node& group) {
  return is_one_of(name_in(group.path()), {"dark", "darks", "dark_current", "flat", "flats",
                                           "flatfield", "flat_field", "background", "mask"});
}

std::optional<Rank> rank_of(const Node& group, const std::string& name, const Node& dataset) {
  const std::vector<int64_t> sizes = dataset.dimensions();
  if (sizes.size() < 2) return std::nullopt;
  const bool is_stack = sizes.size() > 2;
  const auto [shorter, longer] = std::minmax({sizes.back(), sizes.end()[-2]});
  if (shorter < (is_stack ? 1 : 2) || longer < 2) return std::nullopt;
  const std::string interpretation = dataset.attribute("interpretation");
  if (interpretation == "spectrum" || !stored_type_of(dataset)) return std::nullopt;
  if (is_correction(group, name)) return Rank::correction;
  const bool is_image = (is_marked(group, name) || interpretation == "image" ||
                         (is_stack && group.path().ends_with("/measurement"))) &&
                        !holds_a_correction(group);
  // A strip detector's frames look like a spectrometer's.
  if (shorter == 1) return is_image ? Rank::array_stack : Rank::line_stack;
  if (is_image) return is_stack ? Rank::image_stack : Rank::image;
  if (longer <= 4 && lower_case(name).find("matrix") != std::string::npos) return std::nullopt;
  return is_stack ? Rank::array_stack : Rank::array;
}

Rank rank_of_lost(const Node& group, const std::string& name, const Node& lost) {
  if (is_correction(group, name)) return Rank::correction;
  // A link that dangles within its file names something that was never written.
  const bool was_written =
      lost.file() != group.file() || lost.fault().status == FrameStatus::damaged;
  if (is_marked(group, name) || group.path().ends_with("/measurement")) {
    return was_written ? Rank::image_stack : Rank::image;
  }
  return lost.fault().status == FrameStatus::damaged ? Rank::image : Rank::array_stack;
}

// Why a marked dataset that was meant to hold frames cannot. Empty if it can, or was not.
std::string why_unusable(const Node& dataset) {
  if (dataset.is_null()) return "it is empty";
  const bool holds_others = dataset.dimensions().size() > 2 && !stored_type_of(dataset);
  return holds_others ? "its pixels are not plain numbers" : "";
}

class Search {
 public:
  explicit Search(const Node& start) { visit(start, "", 0); }

  const std::vector<Find>& finds() const { return finds_; }
  const std::vector<Loss>& losses() const { return losses_; }

 private:
  void visit(const Node& group, const std::string& path, int depth) {
    if (depth > 4 * limits::link_depth || !seen_.insert(group.identity()).second) return;
    if (!(group / "data").is_dataset() && !numbered_links(group).empty()) {
      finds_.push_back({path, Rank::image_stack, {}});
      return;
    }
    // Bliss and Lima list every detector here, which spares us their thousands of other objects.
    const size_t before = finds_.size();
    if (const Node list = group / "measurement"; list.is_group()) {
      visit(list, path + "/measurement", depth + 1);
      const auto added = std::span(finds_).subspan(before);
      if (std::ranges::find(added, Rank::image_stack, &Find::rank) != added.end()) return;
    }
    if (const std::string signal = group.attribute("signal"); !signal.empty()) {
      if (const Node node = group / signal; !node.found() && !node.is_broken_link()) {
        losses_.push_back({fmt::format("{}/{}", path, signal),
                           "its group names it as the signal, but lacks it", Rank::array_stack});
      }
    }
    const bool has_frames = (group / "data").is_dataset();
    for (const std::string& name : group.children()) {
      if (holds_only_metadata(name) || (has_frames && name.starts_with("data_0"))) continue;
      visit_child(group, name, fmt::format("{}/{}", path, name), depth);
    }
  }

  void visit_child(const Node& group, const std::string& name, const std::string& path, int depth) {
    const Node child = group / name;
    if (child.is_group()) return visit(child, path, depth + 1);
    if (child.is_dataset()) {
      const std::optional<Rank> rank = rank_of(group, name, child);
      if (rank && seen_.insert(child.identity() + static_cast<char>(*rank)).second) {
        finds_.push_back({path, *rank, child.dimensions()});
      } else if (!rank && is_marked(group, name)) {
        if (std::string cause = why_unusable(child); !cause.empty()) {
          losses_.push_back({path, std::move(cause), Rank::array_stack});
        }
      }
    } else if (child.is_broken_link()) {
      losses_.push_back({path, fmt::format("{}: {}", child.name(), child.fault().cause),
                         rank_of_lost(group, name, child)});
    }
  }

  std::vector<Find> finds_;
  std::set<std::string> seen_;
  std::vector<Loss> losses_;
};

std::vector<Find> best_of(std::vector<Find> finds) {
  if (finds.empty()) return finds;
  const Rank best = std::ranges::max(finds, {}, &Find::rank).rank;
  std::erase_if(finds, [&](const Find& find) { return find.rank != best; });
  return finds;
}

bool is_blank(const Node& dataset) try {
  const std::vector<int64_t> sizes = dataset.dimensions();
  if (sizes.back() > limits::frame_pixels / sizes.end()[-2]) return false;
  const PooledBuffer image = read_samples(dataset, {SampleType::floating, sizeof(float)}, 0);
  return std::ranges::all_of(floats_in(image), [](float value) { return value == 0; });
} catch (const Error&) {
  return false;
}

// A lone image may be a preview or a placeholder, if there is a stack of its shape as well. Data
// Exchange writers leave `data` blank when the exposures went into another dataset.
void add_rivals(const Node& start, const std::vector<Find>& all, std::vector<Find>& best) {
  const Find chosen = best[0];
  if (chosen.sizes.empty() || chosen.rank < Rank::image) return;
  const bool is_exchange = (start.path() + chosen.path).ends_with("/exchange/data");
  for (const Find& other : all) {
    if (other.rank != Rank::array_stack || name_in(other.path).starts_with("data_") ||
        !std::equal(other.sizes.end() - 2, other.sizes.end(), chosen.sizes.end() - 2)) {
      continue;
    }
    if ((chosen.image_count() <= 1 && other.image_count() > chosen.image_count()) ||
        (is_exchange && is_blank(start / chosen.path.substr(1)))) {
      best.push_back(other);
    }
  }
}

// The loss that may hold the frames that are meant, rather than `found`.
const Loss* likeliest_loss(const std::vector<Loss>& losses, const Find* found) {
  const Loss* likeliest = nullptr;
  for (const Loss& loss : losses) {
    const bool is_another_scan =
        found != nullptr &&
        (without_numbers(found->path) + "/").starts_with(without_numbers(loss.path) + "/");
    const bool competes = found == nullptr || loss.rank >= found->rank || is_another_scan;
    if (competes && (likeliest == nullptr || loss.rank > likeliest->rank)) likeliest = &loss;
  }
  return likeliest;
}

std::string prefix_of(const std::string& label) {
  return label.find("::") == label.npos ? label + "::" : label;
}

[[noreturn]] void refuse_several(const std::vector<Find>& finds, const std::string& label) {
  constexpr size_t shown = 20;
  const std::string prefix = prefix_of(label);
  std::string message = label +
                        " holds several sets of images; name one of them, or several with a * in "
                        "the path, or choose with --camera and --scans:";
  for (const Find& find : std::span(finds).first(std::min(shown, finds.size()))) {
    message += "\n  " + prefix + find.path;
    for (size_t i = 0; i < find.sizes.size(); ++i) {
      message += fmt::format("{}{}", i == 0 ? "  " : " x ", find.sizes[i]);
    }
  }
  if (finds.size() > shown) message += fmt::format("\n  and {} more", finds.size() - shown);
  throw ChoiceNeeded(message);
}

void expect_found(const Node& node) {
  if (!node.found()) throw InputError(node.file().string() + ": " + node.fault().cause);
}

}  // namespace

std::string find_frames(const Node& start, const std::string& label) {
  expect_found(start);
  const Search search(start);
  std::vector<Find> finds = best_of(search.finds());
  if (!finds.empty() && finds[0].rank == Rank::correction) finds.clear();
  const Loss* loss = likeliest_loss(search.losses(), finds.empty() ? nullptr : finds.data());
  if (loss != nullptr && (finds.size() <= 1 || finds[0].rank < Rank::image_stack)) {
    throw InputError(fmt::format(
        "{} in {} cannot be reached: {}{}", loss->path, label, loss->cause,
        finds.empty() ? ""
                      : fmt::format("; if other frames are meant, name them, as in {}{}",
                                    prefix_of(label), finds[0].path)));
  }
  if (finds.empty()) throw NoFrames(label + " holds no frames");
  if (finds.size() == 1) add_rivals(start, search.finds(), finds);
  if (finds.size() > 1) refuse_several(finds, label);
  return finds[0].path;
}

std::vector<std::string> find_stacks(const Node& start) {
  std::vector<Find> finds = Search(start).finds();
  std::erase_if(finds, [&](const Find& find) {
    return find.sizes.size() == 2 || find.rank == Rank::correction ||
           is_processed(start / ("." + find.path));
  });
  std::vector<std::string> paths;
  for (const Find& find : best_of(finds)) paths.push_back(find.path);
  return paths;
}

bool is_processed(const Node& dataset) {
  for (std::string path = parent_of(dataset.path()); path != "/"; path = parent_of(path)) {
    if ((dataset / path).attribute("NX_class") == "NXprocess") return true;
  }
  return false;
}

Node find_image(const Node& start, bool is_mask) {
  expect_found(start);
  if (start.is_dataset()) return start;
  const Search search(start);
  std::vector<Find> finds = search.finds();
  std::erase_if(finds, [](const Find& find) { return find.sizes.empty(); });
  const auto is_named_mask = [](const Find& find) {
    return lower_case(find.path.substr(find.path.rfind('/'))).find("mask") != std::string::npos;
  };
  if (is_mask && std::ranges::any_of(finds, is_named_mask)) {
    std::erase_if(finds, std::not_fn(is_named_mask));
  }
  finds = best_of(finds);
  const std::string label = start.path() == "/" ? start.file().string() : start.name();
  for (const Loss& loss : search.losses()) {
    const bool is_meant = is_mask ? is_named_mask({loss.path, loss.rank, {}})
                                  : finds.empty() || loss.rank >= finds[0].rank;
    if (is_meant) {
      throw InputError(fmt::format("{} in {} cannot be reached: {}", loss.path, label, loss.cause));
    }
  }
  if (finds.empty()) throw InputError(label + " holds no image");
  if (finds.size() > 1) refuse_several(finds, label);
  return start / finds[0].path.substr(1);
}

std::vector<std::string> match_paths(const Node& root, const std::string& pattern) {
  std::vector<std::string> paths = {""};
  for (const std::string step : std::filesystem::path(pattern).relative_path()) {
    if (step.empty()) continue;
    std::vector<std::string> longer;
    for (const std::string& path : paths) {
      const Node group = root / path;
      // What a lost group held is unknown, and it may have matched.
      if (group.is_broken_link()) longer.push_back(fmt::format("{}/{}", path, step));
      for (const std::string& name : group.children()) {
        if (fnmatch(step.c_str(), name.c_str(), 0) == 0)
          longer.push_back(fmt::format("{}/{}", path, name));
      }
    }
    paths = std::move(longer);
  }
  return paths;
}

std::vector<std::string> numbered_links(const Node& group) {
  std::vector<std::string> names = group.children();
  std::erase_if(names, [](const std::string& name) {
    return name.size() != std::size("data_000001") - 1 || without_numbers(name) != "data_#";
  });
  return names;
}

}  // namespace ringsum::hdf5
