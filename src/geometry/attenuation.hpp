// How strongly sensors absorb X-rays.
#pragma once

#include <string_view>

namespace ringsum {

// In 1/m. Throws InputError for an unknown material, or a wavelength outside the tables.
double attenuation(std::string_view material, double wavelength);

}  // namespace ringsum
