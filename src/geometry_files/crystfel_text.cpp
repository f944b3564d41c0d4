// From the lines of a .geom file to a description. Errors are clauses until parse() catches them.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "common/text.hpp"
#include "geometry_files/crystfel_values.hpp"
#include "ringsum/error.hpp"

namespace ringsum::crystfel {
namespace {

constexpr size_t longest_line = 1024;  // but for comments and groups
constexpr size_t most_regions = 65536;
constexpr size_t most_equal_flags = 16;

// They concern indexing, or gains that CrystFEL does not apply to the pixels either.
constexpr std::string_view unneeded_keys[] = {
    "adu_per_ev",       "adu_per_photon", "bandwidth",         "photon_energy_bandwidth",
    "peak_list",        "peak_list_type", "peak_sep",          "integr_radius",
    "badrow_direction", "rigid_group",    "clen_for_centering"};

bool set_limit(Rectangle& pixels, std::string_view key, std::string_view text) {
  int64_t* limit = key == "min_ss"   ? &pixels.min_ss
                   : key == "max_ss" ? &pixels.max_ss
                   : key == "min_fs" ? &pixels.min_fs
                   : key == "max_fs" ? &pixels.max_fs
                                     : nullptr;
  if (limit != nullptr) *limit = whole_number(text);
  return limit != nullptr;
}

bool is_given(const Rectangle& pixels) {
  return std::min({pixels.min_ss, pixels.min_fs, pixels.max_ss - pixels.min_ss,
                   pixels.max_fs - pixels.min_fs}) >= 0;
}

bool set_mask(std::array<MaskArray, 8>& masks, std::string_view key, std::string_view text) {
  if (!key.starts_with("mask")) return false;
  key.remove_prefix(4);
  const bool is_numbered = key.find_first_of("01234567") == 0;
  MaskArray& mask = masks[is_numbered ? key[0] - '0' : 0];
  key.remove_prefix(is_numbered ? 1 : 0);
  if (key == (is_numbered ? "_data" : "")) {
    if (text.find('%') != text.npos) {
      throw InputError("a mask for each frame is not supported; remove the line, or name one mask");
    }
    mask.dataset = text;
  } else if (key == "_file") {
    mask.file = text;
  } else if (key == (is_numbered ? "_goodbits" : "_good")) {
    mask.good_bits = bit_pattern(text);
  } else if (key == (is_numbered ? "_badbits" : "_bad")) {
    mask.bad_bits = bit_pattern(text);
  } else {
    return false;
  }
  return true;
}

[[noreturn]] void unknown_key() {
  throw InputError("that key is unknown; correct it, or put ; before the line");
}

// What all panels must have in common, as the frames are read whole and judged by one rule.
struct Reading {
  std::string dataset;
  std::string axes = "sf";  // for each: s, f, % for frames, m for modules or ? if not given
  ValueLimits values;
  std::set<double> equal_flags;

  bool set(std::string_view key, std::string_view text) {
    if (key == "data") {
      dataset = text;
    } else if (key == "flag_lessthan") {
      values.lowest = std::max(values.lowest, finite_number(text));
    } else if (key == "flag_morethan") {
      values.highest = std::min(values.highest, finite_number(text));
    } else if (key == "flag_equal") {
      equal_flags.insert(finite_number(text));
      if (equal_flags.size() > most_equal_flags) throw InputError("there are too many of these");
    } else if (key == "max_adu") {
      values.saturation = finite_number(text);
    } else {
      return false;
    }
    return true;
  }
};

struct PanelDraft : PanelEntry {
  Reading reading;

  void set(std::string_view key, std::string_view text) {
    if (set_limit(pixels, key, text) || set_mask(masks, key, text) || reading.set(key, text))
      return;
    if (key == "corner_x" || key == "corner_y") {
      (key == "corner_x" ? corner_x : corner_y) = finite_number(text);
    } else if (key == "fs" || key == "ss") {
      (key == "fs" ? fs : ss) = direction(text);
    } else if (key == "res" || key == "coffset") {
      (key == "res" ? res : coffset) = finite_number(text);
    } else if (key == "clen") {
      clen = length_in(text, 1e-3);
    } else if (key == "no_index") {
      const std::string word = lower_case(text);
      is_masked = word == "true" || (word != "false" && finite_number(text) != 0);
    } else if (key == "mask_edge_pixels") {
      masked_edge = whole_number(text);
    } else if (key.size() == 4 && key.starts_with("dim") && key[3] >= '0' && key[3] <= '9') {
      set_axis(key[3] - '0', lower_case(text));
    } else if (key == "rail_direction") {
      const Vector3 rail = direction(text);
      if (rail.x != 0 || rail.y != 0) throw InputError("a rail off the beam is not supported");
    } else if (key.starts_with("saturation_map")) {
      throw InputError("a saturation value for each pixel is not supported; use max_adu");
    } else {
      unknown_key();
    }
  }

  void set_axis(size_t axis, const std::string& text) {
    const bool is_index = text != "ss" && text != "fs" && text != "%";
    if (is_index) module = whole_number(text);
    reading.axes.resize(std::max(reading.axes.size(), axis + 1), '?');
    reading.axes[axis] = is_index ? 'm' : text[0];
  }

  void check() const {
    const auto require = [&](bool holds, std::string_view what) {
      if (!holds) throw InputError(fmt::format("the panel {} needs {}", in_quotes(name), what));
    };
    require(is_given(pixels), "min_fs, max_fs, min_ss and max_ss, with no min above its max");
    require(!std::isnan(corner_x + corner_y), "corner_x and corner_y");
    require(!std::isnan(fs.x + ss.x), "fs and ss");
    require(res > 0, "res, in pixels for each metre");
    require(clen.has_value(), "clen");
    for (const MaskArray& mask : masks) {
      require(!mask.dataset.empty() || (mask.file.empty() && (mask.good_bits | mask.bad_bits) == 0),
              "the dataset (mask, or maskN_data) of a mask whose file or bits are given");
    }
    const size_t first = std::min(reading.axes.find_first_not_of('%'), reading.axes.size());
    require(reading.axes.substr(first) == "sf" || reading.axes.substr(first) == "msf",
            "dim0, dim1... in this order: any %, at most one module's index, ss, fs");
  }
};

class DescriptionBuilder {
 public:
  void add(std::string_view owner, const std::string& key, std::string_view text) {
    if (owner.starts_with("bad")) return set_region(owner, key, text);
    PanelDraft* const panel = owner.empty() ? nullptr : &panel_named(owner);
    if (std::ranges::find(unneeded_keys, key) != std::end(unneeded_keys)) return;
    if (panel != nullptr) return panel->set(key, text);
    if (key == "wavelength") {
      set_beam(Description::Beam::wavelength, with_unit(text, {{{"m", 1}, {"A", 1e-10}}}));
    } else if (key == "photon_energy") {
      set_beam(Description::Beam::photon_energy, energy_in(text));
    } else if (key == "electron_voltage") {
      set_beam(Description::Beam::electron_voltage, with_unit(text, {{{"kV", 1e3}, {"V", 1}}}));
    } else if (key == "detector_shift_x" || key == "detector_shift_y") {
      (key.back() == 'x' ? result_.shift_x : result_.shift_y) = length_in(text, 1);
    } else {
      defaults_.set(key, text);
      if (key != "clen") unused_default_ = key;
    }
  }

  Description finish() && {
    if (panels_.empty()) throw InputError("it describes no panel");
    if (!unused_default_.empty()) {
      throw InputError(unused_default_ +
                       " holds only for panels named after it, and there is none; "
                       "move it before the panels");
    }
    for (PanelDraft& panel : panels_) {
      if (!panel.clen) panel.clen = defaults_.clen;  // wherever that stands
      panel.check();
      if (panel.reading.axes.find('m') == std::string::npos) panel.module = -1;
      result_.modules = std::max(result_.modules, panel.module + 1);
      result_.panels.push_back(static_cast<const PanelEntry&>(panel));
    }
    settle_reading();
    for (size_t i = 0; i < result_.bad_regions.size(); ++i) settle_region(i);
    return std::move(result_);
  }

 private:
  using Places = std::map<std::string, size_t, std::less<>>;

  static size_t place_of(Places& places, std::string_view name, size_t most) {
    const size_t place = places.try_emplace(std::string(name), places.size()).first->second;
    if (place >= most) throw InputError(fmt::format("the limit is {} of these", most));
    return place;
  }

  PanelDraft& panel_named(std::string_view name) {
    const size_t place = place_of(panel_places_, name, most_panels);
    if (place == panels_.size()) {
      panels_.push_back(defaults_);
      panels_.back().name = name;
      unused_default_.clear();
    }
    return panels_[place];
  }

  void set_beam(Description::Beam kind, Value value) {
    if (result_.beam_kind != Description::Beam::unstated && result_.beam_kind != kind) {
      throw InputError("give only one of wavelength, photon_energy and electron_voltage");
    }
    result_.beam_kind = kind;
    result_.beam = std::move(value);
  }

  void set_region(std::string_view name, std::string_view key, std::string_view text) {
    const size_t place = place_of(region_places_, name, most_regions);
    result_.bad_regions.resize(region_places_.size());
    region_panels_.resize(region_places_.size());
    BadRegion& region = result_.bad_regions[place];
    region.name = name;
    if (set_limit(region.pixels, key, text)) return;
    if (key == "panel") {
      region_panels_[place] = text;
    } else if (key == "min_x" || key == "max_x") {
      (key == "min_x" ? region.min_x : region.max_x) = finite_number(text);
    } else if (key == "min_y" || key == "max_y") {
      (key == "min_y" ? region.min_y : region.max_y) = finite_number(text);
    } else {
      unknown_key();
    }
  }

  void settle_region(size_t place) {
    BadRegion& region = result_.bad_regions[place];
    const auto refusal = [&](const std::string& cause) {
      return InputError(fmt::format("the region {} {}", in_quotes(region.name), cause));
    };
    const Rectangle& own = region.pixels;
    if (is_given(own) == (region.min_x <= region.max_x && region.min_y <= region.max_y)) {
      throw refusal("needs a min and a max for fs and ss, or else for x and y");
    }
    const std::string& name = region_panels_[place];
    if (name.empty() || !is_given(own)) return;
    const auto found = panel_places_.find(name);
    if (found == panel_places_.end()) throw refusal("names an unknown panel, " + in_quotes(name));
    region.panel = found->second;
    const Rectangle& all = panels_[found->second].pixels;
    if (own.max_ss < all.min_ss || own.min_ss > all.max_ss || own.max_fs < all.min_fs ||
        own.min_fs > all.max_fs) {
      throw refusal("lies outside its panel; count fs and ss as the panel's own limits do");
    }
  }

  void settle_reading() {
    const PanelDraft& first = panels_.front();
    Reading reading = first.reading;
    for (const PanelDraft& panel : panels_) {
      const auto require = [&](bool holds, std::string_view what) {
        if (holds) return;
        throw InputError(fmt::format("the panels {} and {} differ in {}", in_quotes(first.name),
                                     in_quotes(panel.name), what));
      };
      require(
          panel.reading.dataset == reading.dataset && panel.reading.axes == reading.axes,
          "data or dim; join their arrays in one virtual dataset, shaped (frame, module, ss, fs)");
      require(panel.reading.values == reading.values &&
                  panel.reading.equal_flags == reading.equal_flags,
              "their flags or max_adu; give those once, before the panels");
    }
    if (reading.dataset.find('%') != std::string::npos) {
      throw InputError(
          "data has a %, but a dataset for each frame is not supported; remove that line, and name "
          "the datasets as inputs, FILE::/path");
    }
    std::erase_if(reading.equal_flags, [&](double flag) {
      return flag < reading.values.lowest || flag > reading.values.highest;
    });
    if (reading.equal_flags.size() > 1) {
      throw InputError("only one flag_equal is supported; use flag_lessthan and flag_morethan");
    }
    if (!reading.equal_flags.empty()) reading.values.dummy = *reading.equal_flags.begin();
    result_.dataset = reading.dataset;
    result_.values = reading.values;
  }

  Description result_;
  PanelDraft defaults_;
  std::string unused_default_;  // a key that no panel has taken yet
  std::vector<PanelDraft> panels_;
  std::vector<std::string> region_panels_;
  Places panel_places_, region_places_;
};

std::string_view without_comment(std::string_view line) {
  return trim(line.substr(0, line.find(';')));
}

void add_line(DescriptionBuilder& builder, std::string_view line) {
  if (line.starts_with("group") || line.starts_with("rigid_group")) return;
  if (line.size() > longest_line) {
    throw InputError(fmt::format("it is longer than {} characters", longest_line));
  }
  const size_t equals = line.find('=');
  if (equals == line.npos || equals + 1 == line.size()) {
    throw InputError("expected KEY = VALUE; a comment begins with ;");
  }
  const std::string_view name = line.substr(0, equals);
  const size_t slash = name.find('/');
  builder.add(slash == name.npos ? "" : trim(name.substr(0, slash)),
              lower_case(trim(slash == name.npos ? name : name.substr(slash + 1))),
              trim(line.substr(equals + 1)));
}

}  // namespace

bool recognises(std::string_view text) {
  return std::ranges::any_of(split(text, '\n'), [](std::string_view line) {
    const size_t equals = line.find_first_of("=:#;");
    if (equals == line.npos || line[equals] != '=') return false;
    const std::string key = lower_case(trim(line.substr(0, equals)));
    return key.ends_with("/corner_x") || key.ends_with("/min_fs") || key == "clen";
  });
}

Description parse(const GeometrySource& source) try {
  DescriptionBuilder builder;
  int64_t number = 0;
  for (const std::string_view whole : split(source.text, '\n')) {
    ++number;
    const std::string_view line = without_comment(whole);
    try {
      if (!line.empty()) add_line(builder, line);
    } catch (const InputError& error) {
      throw InputError(fmt::format("line {}, {}: {}", number, in_quotes(line), error.what()));
    }
  }
  return std::move(builder).finish();
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {}", source.path.string(), error.what()));
}

}  // namespace ringsum::crystfel
