// NeXus lengths and depends_on chains. All throw Error, with a clause that says what is wrong.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "geometry/vector3.hpp"
#include "hdf5/node.hpp"

namespace ringsum::hdf5 {

// Differences up to these are an encoder's last digits. They move a ring by under a pixel in 2000.
namespace jitter {
constexpr double of_wavelength = 2e-4;
constexpr double of_length = 5e-4;
constexpr double metres = 50e-6;
constexpr double radians = 1.75e-4;  // 0.01 degrees
constexpr double pixels = 0.5;
}  // namespace jitter

// These give nothing for units that they do not know.
std::optional<double> metres_per(const std::string& units);
std::optional<double> radians_per(const std::string& units);
// In metres, of a photon whose energy is one of `units`.
std::optional<double> wavelength_at_one(const std::string& units);

// A rigid motion. Vectors here are in metres, in the NeXus frame: z along the beam, y up, x to the
// left looking downstream.
struct Placement {
  std::array<Vector3, 3> axes = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
  Vector3 origin;

  Vector3 turn(Vector3 v) const { return axes[0] * v.x + axes[1] * v.y + axes[2] * v.z; }
  Vector3 place(Vector3 v) const { return origin + turn(v); }
};

// The field's value, which must be the same for every frame: within `relative` of it, or
// `absolute`.
double constant_in(const Node& field, double absolute = 0, double relative = jitter::of_length);
double metres_in(const Node& field);

// A translation's own motion, without and with only its offset.
Vector3 shift_of(const Node& translation);
Vector3 offset_of(const Node& transformation);

// The chain that begins at `target`, a path from `group`; "." and "" end a chain.
Placement follow_chain(const Node& group, const std::string& target);
// As many of its fields as can be found. Never throws Error.
std::vector<Node> links_of_chain(const Node& group, const std::string& target);

}  // namespace ringsum::hdf5
