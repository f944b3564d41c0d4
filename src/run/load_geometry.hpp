// From options, and from the input where they leave something to it, to one complete geometry.
// All of these throw InputError.
#pragma once

#include <optional>

#include "ringsum/options.hpp"
#include "source/source.hpp"

namespace ringsum {

// Reads the geometry that the options name, if any, into Options::geometry. The others need that.
void hold_geometry(Options& options, const Notify& notify);

// Tells a source what the geometry says of where the frames are, and of their modules.
void apply_data_layout(const Options& options, SourceOptions& source);

// The input's own geometry, or a .geom file's as the input completes it. Nothing where the options'
// geometry needs no input.
std::optional<StatedGeometry> geometry_from_input(const Options& options, const Source& source);

// With a goniometer's motors set, and with the options' wavelength. Each must be one number.
Geometry settle_geometry(const Options& options, const std::optional<StatedGeometry>& from_input,
                         const Notify& notify);

}  // namespace ringsum
