#include "output/nexus_parts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <random>

#include "common/limits.hpp"

namespace ringsum::nexus {
namespace {

using hdf5::check;
using hdf5::Handle;

// About a batch of cakes, so that a batch is one or two writes.
constexpr int64_t least_stripe_rows = 16;
constexpr int64_t stripe_target_bytes = int64_t{8} << 20;
constexpr int64_t least_stripes_in_part = 8;  // so that the parts come out about equal

int64_t short_stripe_rows(const ResultLayout& layout, int64_t parts) {
  const int64_t share = layout.capacity.rows / parts;
  const int64_t by_bytes = stripe_target_bytes / (layout.row_bins() * int64_t{sizeof(float)});
  const int64_t wanted = std::min(2 * by_bytes, share / least_stripes_in_part);
  // A power of two, which whole chunks of any array can fill.
  return int64_t(std::bit_floor(uint64_t(std::min(share, std::max(least_stripe_rows, wanted)))));
}

// The names of a virtual dataset's sources are patterns, in which %b is a number.
std::string as_pattern(const std::string& name) {
  std::string pattern;
  for (const char letter : name) pattern.append(letter == '%' ? 2 : 1, letter);
  return pattern;
}

Handle select_stripes(const std::vector<int64_t>& shape, int64_t first, int64_t step,
                      int64_t stripes, int64_t rows) {
  std::vector<hsize_t> start(shape.size(), 0), stride(shape.size(), 1), count(shape.size(), 1);
  std::vector<hsize_t> block(shape.begin(), shape.end());
  start[0] = first;
  stride[0] = step;
  count[0] = stripes;
  block[0] = rows;
  Handle space = make_space(shape);
  check(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), stride.data(), count.data(),
                            block.data()),
        "selecting a part's rows");
  return space;
}

}  // namespace

PartsLayout plan_parts(const std::filesystem::path& output, const ResultLayout& layout,
                       int64_t wanted, Striping striping) {
  const int64_t rows = layout.capacity.rows;
  int64_t count = std::min(wanted, rows);
  if (count < 2) return {};
  PartsLayout parts;
  parts.stripe_rows = striping == Striping::short_stripes ? short_stripe_rows(layout, count)
                                                          : (rows + count - 1) / count;
  count = std::min(count, (rows + parts.stripe_rows - 1) / parts.stripe_rows);
  for (int64_t part = 0; part < count; ++part) parts.files.push_back(part_name(output, part));
  std::random_device random;
  parts.run_id = fmt::format("{:08x}{:08x}", random(), random());
  return parts;
}

std::string part_name(const std::filesystem::path& output, int64_t part) {
  const std::filesystem::path target = behind_links(output);
  return fmt::format("{}.part{}{}", target.stem().string(), part + 1, target.extension().string());
}

std::filesystem::path part_file(const std::filesystem::path& output, const PartsLayout& parts,
                                int64_t part) {
  return behind_links(output).replace_filename(parts.files[part]);
}

std::string part_group(const PartsLayout& parts, int64_t part) {
  return fmt::format("{}{}_of_{}", part_group_prefix, part + 1, parts.run_id);
}

int32_t completeness_of(int32_t frames_used, std::span<const FrameStatus> frames) {
  if (frames_used == 0) return 0;
  return frames_used + static_cast<int32_t>(std::ranges::count(frames, FrameStatus::integrated));
}

std::string part_completeness_path(const PartsLayout& parts, int64_t part) {
  return fmt::format("/{}/completeness", part_group(parts, part));
}

bool is_in_parts(const Description& description, const Reduction& reduction) {
  const auto is_cake = [](const Reduction& one) { return one.axes.size() > 1; };
  return description.parts.count() > 0 &&
         (is_cake(reduction) || std::ranges::none_of(description.reductions, is_cake));
}

RowLayout layout_in_part(const PartsLayout& parts, int64_t part, const ResultArray& array) {
  RowLayout layout = array.layout;
  layout.path = fmt::format("/{}/{}_{}", part_group(parts, part),
                            array.holds_errors ? "I_errors" : "I", array.reduction);
  layout.stripe_rows = parts.stripe_rows;
  return layout;
}

void add_parts_list(const Hdf5Node& parent, const PartsLayout& parts) {
  parent.field(parts_path, parts.files)
      .attribute("stripe_rows", parts.stripe_rows)
      .attribute("run_id", parts.run_id);
}

Hdf5Node add_view_of_parts(const Hdf5Node& parent, const Description& description,
                           const ResultArray& array) {
  const PartsLayout& parts = description.parts;
  const RowLayout& whole = array.layout;
  const Handle creation = creation_list(whole);
  const auto show = [&](int64_t part, int64_t first, int64_t stripes, int64_t rows) {
    if (stripes * rows == 0) return;
    const Handle selected =
        select_stripes(whole.shape, first, parts.count() * parts.stripe_rows, stripes, rows);
    check(H5Pset_virtual(creation, selected, as_pattern(parts.files[part]).c_str(),
                         layout_in_part(parts, part, array).path.c_str(), selected),
          whole.path);
  };
  const int64_t full_stripes = whole.shape[0] / parts.stripe_rows;
  for (int64_t part = 0; part < parts.count(); ++part) {
    show(part, part * parts.stripe_rows, (full_stripes - part + parts.count() - 1) / parts.count(),
         parts.stripe_rows);
  }
  show(full_stripes % parts.count(), full_stripes * parts.stripe_rows, 1,
       whole.shape[0] % parts.stripe_rows);

  // The earliest format lists every stripe, and takes time with their square to open: 0.3 s for
  // 100,000 rows. Nothing in this dataset changes later, so it can have checksums.
  const Handle file(H5Iget_file_id(parent.id()), whole.path);
  check(H5Fset_libver_bounds(file, H5F_LIBVER_V110, H5F_LIBVER_V110), whole.path);
  Hdf5Node view = parent.dataset(whole.path, H5T_NATIVE_FLOAT, make_space(whole.shape), creation);
  check(H5Fset_libver_bounds(file, H5F_LIBVER_EARLIEST, H5F_LIBVER_V110), whole.path);
  return view;
}

PartsLayout read_parts_list(hid_t list) {
  PartsLayout parts;
  parts.files = hdf5::read_strings(list);
  parts.run_id = hdf5::string_attribute(list, "run_id").value_or("");
  const double stripe_rows = hdf5::number_attribute(list, "stripe_rows").value_or(0);
  const auto is_name = [](const std::string& text) {
    return !text.empty() && text.find('/') == text.npos;
  };
  if (parts.count() < 1 || parts.count() > limits::parts || !is_name(parts.run_id) ||
      !std::ranges::all_of(parts.files, is_name) ||
      !(stripe_rows >= 1 && stripe_rows <= double{limits::frames})) {
    throw hdf5::Error("its list of parts is damaged");
  }
  parts.stripe_rows = static_cast<int64_t>(stripe_rows);
  return parts;
}

}  // namespace ringsum::nexus
