#include "geometry/mask_polarity.hpp"

#include <algorithm>
#include <vector>

namespace ringsum {
namespace {

bool leaves_the_dead(const Mask& mask, const Mask& dead, int64_t kept) {
  int64_t all_dead = 0, kept_dead = 0;
  for (size_t pixel = 0; pixel < dead.values.size(); ++pixel) {
    if (dead.values[pixel] == 0) continue;
    ++all_dead;
    kept_dead += mask.values[pixel] == 0;
  }
  return 2 * kept_dead > kept && 10 * kept_dead >= 9 * all_dead;
}

// Bands of rows and of columns that are left from end to end, or nearly. A line cut is one, and a
// cross two.
int count_stripes(const Mask& mask) {
  const auto [rows, columns] = mask.shape;
  std::vector<int64_t> in_row(rows), in_column(columns);
  for (int64_t pixel_row = 0; pixel_row < rows; ++pixel_row) {
    for (int64_t column = 0; column < columns; ++column) {
      const bool is_masked = mask.values[pixel_row * columns + column] != 0;
      in_row[pixel_row] += is_masked;
      in_column[column] += is_masked;
    }
  }
  const auto count = [](const std::vector<int64_t>& masked, int64_t length) {
    int stripes = 0;
    bool was_left = false;
    for (const int64_t pixels : masked) {
      const bool is_left = 100 * pixels <= length;
      stripes += is_left && !was_left;
      was_left = is_left;
    }
    return stripes;
  };
  return count(in_row, columns) + count(in_column, rows);
}

struct Patches {
  int64_t specks = 0;
  int64_t speck_pixels = 0;
  int64_t regions = 0;
};

// Pixels up to `reach` apart belong to one patch.
Patches count_patches(Mask unseen, int64_t reach, int64_t largest_speck) {
  const int64_t rows = unseen.shape.rows, columns = unseen.shape.columns;
  Patches patches;
  std::vector<int64_t> waiting;
  const auto visit = [&](int64_t pixel) {
    if (unseen.values[pixel] != 0) return;
    unseen.values[pixel] = 1;
    waiting.push_back(pixel);
  };
  for (int64_t first = 0; first < rows * columns; ++first) {
    int64_t size = 0;
    for (visit(first); !waiting.empty(); ++size) {
      const int64_t pixel_row = waiting.back() / columns, column = waiting.back() % columns;
      waiting.pop_back();
      const int64_t bottom = std::min(pixel_row + reach, rows - 1);
      const int64_t right = std::min(column + reach, columns - 1);
      for (int64_t y = std::max<int64_t>(pixel_row - reach, 0); y <= bottom; ++y) {
        for (int64_t x = std::max<int64_t>(column - reach, 0); x <= right; ++x) {
          visit(y * columns + x);
        }
      }
    }
    if (size == 0) continue;
    ++(size > largest_speck ? patches.regions : patches.specks);
    if (size <= largest_speck) patches.speck_pixels += size;
  }
  return patches;
}

// A ring thinner than a pixel falls apart too, but its pieces lie close together.
bool leaves_specks(const Mask& mask, int64_t kept) {
  constexpr int64_t fewest = 3;
  const Patches touching = count_patches(mask, 1, 2);
  if (touching.specks >= fewest && 3 * touching.speck_pixels > 2 * kept) return true;
  const Patches near = count_patches(mask, 3, 4);
  return near.specks >= fewest && near.specks > near.regions;
}

}  // namespace

std::optional<std::string> leaves_only_faults(const Mask& mask, const Mask& dead) {
  const int64_t kept = std::ranges::count(mask.values, 0);
  if (kept == 0 || 3 * kept > mask.shape.pixels()) return std::nullopt;
  if (leaves_the_dead(mask, dead, kept)) return "the detector's gaps and dead pixels";
  if (count_stripes(mask) >= 3) return "stripes, like the gaps between modules";
  if (leaves_specks(mask, kept)) return "scattered, like bad pixels";
  return std::nullopt;
}

}  // namespace ringsum
