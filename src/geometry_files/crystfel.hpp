// CrystFEL's .geom files.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/notify.hpp"
#include "geometry/panels.hpp"

namespace ringsum::crystfel {

// A number, or the dataset of the input that holds it.
struct Value {
  double number = 0;
  std::string dataset = {};
  double factor = 1;  // to metres, electronvolts or volts
};

struct MaskArray {
  std::string dataset;  // empty for none
  std::string file;     // empty for the input
  uint64_t good_bits = 0;
  uint64_t bad_bits = 0;
};

// The rows and columns of a data array. Both ends count.
struct Rectangle {
  int64_t min_ss = -1, max_ss = -1, min_fs = -1, max_fs = -1;
};

struct PanelEntry {
  std::string name;
  Rectangle pixels;
  int64_t module = -1;                    // -1 if the data have no such axis
  double corner_x = NAN, corner_y = NAN;  // in pixels, as are `fs` and `ss`
  Vector3 fs{NAN}, ss{NAN};
  double res = NAN;  // pixels in a metre
  double coffset = 0;
  std::optional<Value> clen;
  bool is_masked = false;
  int64_t masked_edge = 0;
  std::array<MaskArray, 8> masks;
};

// Either `pixels`, of one panel or of all, or a box in the laboratory, counted in pixels.
struct BadRegion {
  std::string name;
  std::optional<size_t> panel;
  Rectangle pixels;
  double min_x = NAN, max_x = NAN, min_y = NAN, max_y = NAN;
};

struct Description {
  enum class Beam { unstated, wavelength, photon_energy, electron_voltage };

  std::vector<PanelEntry> panels;
  std::vector<BadRegion> bad_regions;
  Beam beam_kind = Beam::unstated;
  Value beam;
  Value shift_x, shift_y;
  ValueLimits values;
  std::string dataset;  // of the frames; empty if it is not given
  int64_t modules = 0;  // one more than the highest index; 0 if the data have no such axis

  // Of the modules one below the other; 0 x 0 without modules.
  Shape stacked_shape() const;
};

// What a description may leave to the frames.
struct Input {
  Shape frame;
  int64_t module_rows = 0;                        // 0 if not known
  std::vector<std::filesystem::path> files = {};  // where datasets are sought
  bool needs_wavelength = true;                   // otherwise one that cannot be had is left out
  bool use_masks = true;                          // those in `files`
};

// Whether plain text looks like a .geom file.
bool recognises(std::string_view text);

// All throw InputError.
Description parse(const GeometrySource& source);
// Refuses what no input could mend, and tells `notify` of the mask files that had to be guessed.
void check(const GeometrySource& source, const Notify& notify);
Geometry place(const std::shared_ptr<const GeometrySource>& source, const Input& input);

}  // namespace ringsum::crystfel
