// Where a result's errors come from.
#pragma once

namespace ringsum {

// `hybrid` reports Poisson errors, but clips outliers by the azimuthal spread.
enum class ErrorModel { none, poisson, azimuthal, hybrid, variance };

}  // namespace ringsum
