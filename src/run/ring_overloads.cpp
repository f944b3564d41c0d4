#include "run/ring_overloads.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/engine.hpp"

namespace ringsum {
namespace {

bool is_list(const Axis& axis) {
  return axis.kind == Axis::Kind::sector || axis.kind == Axis::Kind::region;
}

std::string place_on(const Axis& axis, int64_t bin) {
  if (axis.kind == Axis::Kind::region) return fmt::format("in region {}", bin + 1);
  if (axis.kind == Axis::Kind::sector) {
    return fmt::format("in the sector from {:g} to {:g}", axis.sectors[bin].low,
                       axis.sectors[bin].high);
  }
  return fmt::format("near {:.{}g} {}", axis.centres[bin], axis.periodic ? 3 : 2, axis.unit);
}

std::string name_at(const Reduction& reduction, const Axis& axis, int64_t bin) {
  const bool is_own = reduction.name.empty() || reduction.name == pattern_of_cake;
  return fmt::format("the {}{} {}", axis.kind == Axis::Kind::radial ? "ring" : "signal",
                     is_own ? "" : " of " + reduction.name, place_on(axis, bin));
}

}  // namespace

template <class Visit>
void RingOverloads::for_each_ring(int64_t bin, const Visit& visit) const {
  const Rings& rings = *std::ranges::partition_point(
      rings_, [bin](const Rings& of) { return of.reduction->end_bin() <= bin; });
  const int64_t own = bin - rings.reduction->first_bin, width = rings.reduction->axes.back().size();
  if (rings.at_last >= 0) visit(rings.at_last + own % width);
  if (rings.at_first >= 0) visit(rings.at_first + own / width);
  if (rings.has_bins) visit(bin);
}

void RingOverloads::number_rings() {
  int64_t count = plan_.bins();
  for (const Reduction& reduction : plan_.reductions) {
    Rings& rings = rings_.emplace_back(Rings{&reduction, true});
    if (reduction.axes.size() == 1) continue;
    const Axis &first = reduction.axes.front(), &last = reduction.axes.back();
    rings.has_bins = is_list(first) || first.periodic == last.periodic;
    if (!last.periodic) rings.at_last = std::exchange(count, count + last.size());
    if (!first.periodic && !is_list(first))
      rings.at_first = std::exchange(count, count + first.size());
  }
  tallies_ = Buffer<Tally>(count);
  line_norms_.resize(count - plan_.bins());
  for (int64_t bin = 0; bin < plan_.bins() && !line_norms_.empty(); ++bin) {
    for_each_ring(bin, [&](int64_t ring) {
      if (ring != bin) line_norms_[ring - plan_.bins()] += plan_.magnitudes[bin].norm;
    });
  }
}

RingOverloads::Worst RingOverloads::weigh(const std::vector<uint32_t>& pixels) {
  if (rings_.empty()) number_rings();
  std::vector<int64_t> touched;
  for (const uint32_t pixel : pixels) {
    for (const Weight weight : plan_.weights(pixel)) {
      for_each_ring(weight.bin, [&](int64_t ring) {
        Tally& tally = tallies_[ring];
        if (tally.overloads == 0) touched.push_back(ring);
        tally.norm += std::abs(double{weight.value} * plan_.norm[pixel]);
        tally.overloads += std::exchange(tally.after_last_pixel, pixel + 1) != pixel + 1;
      });
    }
  }
  Worst worst;
  for (const int64_t ring : touched) {
    const Tally tally = std::exchange(tallies_[ring], {});
    worst.most_overloads = std::max<int64_t>(worst.most_overloads, tally.overloads);
    if (tally.overloads < fewest_harmful_overloads) continue;
    const double share = tally.norm / (ring < plan_.bins() ? plan_.magnitudes[ring].norm
                                                           : line_norms_[ring - plan_.bins()]);
    if (share > worst.share || (share == worst.share && ring < worst.ring)) {
      worst = {ring, share, worst.most_overloads};
    }
  }
  return worst;
}

int64_t RingOverloads::ring_of(uint32_t pixel) const {
  int64_t last = 0;
  for_each_ring(plan_.weights(pixel).front().bin, [&](int64_t ring) { last = ring; });
  return last;
}

std::string RingOverloads::name(int64_t ring) const {
  for (const Rings& rings : rings_) {
    const Reduction& reduction = *rings.reduction;
    const Axis &first = reduction.axes.front(), &last = reduction.axes.back();
    const auto is_among = [ring](int64_t start, int64_t count) {
      return start >= 0 && ring >= start && ring < start + count;
    };
    if (is_among(rings.at_last, last.size())) return name_at(reduction, last, ring - rings.at_last);
    if (is_among(rings.at_first, first.size()))
      return name_at(reduction, first, ring - rings.at_first);
    if (!is_among(reduction.first_bin, reduction.bins())) continue;
    const int64_t own = ring - reduction.first_bin;
    const std::string text = name_at(reduction, last, own % last.size());
    return reduction.axes.size() == 1 ? text
                                      : text + ", " + place_on(first, own / last.size()) + ",";
  }
  return "a ring";
}

}  // namespace ringsum
