#include "output/part_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>
#include <utility>

#include "output/nexus_layout.hpp"
#include "output/nexus_map.hpp"
#include "output/nexus_parts.hpp"
#include "output/part_checks.hpp"
#include "ringsum/error.hpp"

namespace ringsum {

namespace fs = std::filesystem;

class PartWriter::Part {
 public:
  Part(File opened, std::vector<RowLayout> layouts)
      : file(std::move(opened)), growing(file), layouts_(std::move(layouts)) {}

  // The file holds the skeleton's bytes.
  void add_indices(const nexus::Survey& skeleton) {
    for (const RowLayout& layout : layouts_) {
      RowStore::create(growing, skeleton.object_header(layout), layout);
    }
  }

  void attach(const nexus::Survey& survey, const std::string& completeness_path) {
    for (const RowLayout& layout : layouts_) {
      stores.emplace_back(growing, survey.object_header(layout), layout);
    }
    completeness.emplace(growing, survey.object_header(completeness_path, sizeof(int32_t)),
                         sizeof(int32_t));
  }

  void reclaim() {
    uint64_t used = 0;
    for (const RowStore& store : stores) used = std::max(used, store.drop_lost_chunks());
    growing.reclaim(used);
  }

  void raise_end(const PartsLayout& parts) {
    uint64_t bytes = 0;
    for (RowLayout own : layouts_) {
      // A long stripe need not begin or end with a chunk.
      own.shape[0] =
          own.shape[0] / parts.count() + parts.stripe_rows + own.chunking().rows_per_chunk;
      bytes += own.most_bytes();
    }
    growing.expect(bytes);
  }

  File file;
  GrowingHdf5 growing;
  std::deque<RowStore> stores;
  std::optional<ColumnStore> completeness;
  bool is_draft = false;

 private:
  std::vector<RowLayout> layouts_;
};

namespace {

std::vector<RowLayout> layouts_in_part(const PartsLayout& parts, int64_t part,
                                       const std::vector<nexus::ResultArray>& arrays) {
  std::vector<RowLayout> layouts;
  layouts.reserve(arrays.size());
  for (const nexus::ResultArray& array : arrays) {
    layouts.push_back(nexus::layout_in_part(parts, part, array));
  }
  return layouts;
}

hdf5::Handle part_skeleton(const fs::path& output, const Description& description, int64_t part,
                           const std::vector<nexus::ResultArray>& arrays) {
  const PartsLayout& parts = description.parts;
  hdf5::Handle file = nexus::empty_skeleton("part");
  const Hdf5Node root({H5Gopen2(file, "/", H5P_DEFAULT), "laying out a part"});
  const Hdf5Node group = root.group(nexus::part_group(parts, part), "NXcollection");
  root.attribute("creator", nexus::part_creator)
      .attribute("part_of", behind_links(output).filename().string());
  group.field(nexus::part_completeness_path(parts, part),
              std::vector<int32_t>(description.capacity.rows));
  for (const nexus::ResultArray& array : arrays) {
    nexus::add_chunked(group, nexus::layout_in_part(parts, part, array))
        .attribute("shown_as", array.layout.path);
  }
  return file;
}

}  // namespace

PartWriter::PartWriter(const fs::path& output, const Description& description)
    : output_(fs::absolute(output)),
      description_(description),
      arrays_(nexus::result_arrays(description)),
      parts_(description.parts.count()) {
  std::erase_if(arrays_, [&](const nexus::ResultArray& array) {
    return !nexus::is_in_parts(description, description.reductions[array.reduction]);
  });
}

PartWriter::~PartWriter() = default;

void PartWriter::draft(int64_t part) {
  const PartsLayout& parts = description_.parts;
  // Whoever may not read the output may not read its rows.
  File file = File::draft(nexus::part_file(output_, parts, part), Permissions::of(output_));
  file.keep_writers_off();
  const hdf5::Lock library;
  const nexus::Survey skeleton(part_skeleton(output_, description_, part, arrays_));
  file.write(0, skeleton.image());
  auto made = std::make_unique<Part>(std::move(file), layouts_in_part(parts, part, arrays_));
  made->add_indices(skeleton);
  made->attach(skeleton, nexus::part_completeness_path(parts, part));
  made->raise_end(parts);
  made->is_draft = true;
  parts_[part] = std::move(made);
}

void PartWriter::publish() {
  for (Part* part : open_parts()) {
    if (std::exchange(part->is_draft, false)) part->file.publish(true);
  }
}

PartWriter::Part& PartWriter::opened(int64_t part) {
  const std::scoped_lock lock(mutex_);
  if (parts_[part]) return *parts_[part];
  const PartsLayout& parts = description_.parts;
  const nexus::FoundPart found = nexus::find_part(output_, parts, part);
  if (!found.fault.empty()) {
    throw RunError(fmt::format("the part {} {}; all that write the output must see its folder",
                               found.file.string(), found.fault));
  }
  File file = File::existing(found.file);
  file.keep_writers_off();
  try {
    auto own = std::make_unique<Part>(std::move(file), layouts_in_part(parts, part, arrays_));
    own->attach(nexus::Survey(found.file), nexus::part_completeness_path(parts, part));
    own->reclaim();
    own->raise_end(parts);
    return *(parts_[part] = std::move(own));
  } catch (const std::runtime_error& error) {
    throw RunError(fmt::format("the part {}: {}", found.file.string(), error.what()));
  }
}

std::vector<PartWriter::Part*> PartWriter::open_parts() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Part*> open;
  for (const std::unique_ptr<Part>& part : parts_) {
    if (part) open.push_back(part.get());
  }
  return open;
}

std::vector<PartWriter::Staged> PartWriter::stage(const Rows& rows) {
  const PartsLayout& parts = description_.parts;
  const Grouping& grouping = description_.grouping;
  std::vector<Staged> staged;
  const int64_t end = rows.first + rows.count;
  for (int64_t first = rows.first; first < end; first = parts.stripe_end(first)) {
    const Rows stripe = rows.slice(first, std::min(end, parts.stripe_end(first)), grouping);
    Staged& own = staged.emplace_back(Staged{&opened(parts.part_of(first)), first});
    for (size_t index = 0; index < arrays_.size(); ++index) {
      own.arrays.push_back(nexus::stage_rows(own.part->stores[index], arrays_[index], stripe,
                                             description_.row_bins()));
    }
    for (int64_t row = first; row < first + stripe.count; ++row) {
      const auto frames = stripe.statuses_of(row, grouping);
      own.completeness.push_back(
          nexus::completeness_of(frames_used(frames, description_.skip_flagged), frames));
    }
  }
  return staged;
}

void PartWriter::commit(const std::vector<Staged>& staged) {
  for (const Staged& own : staged) {
    for (size_t index = 0; index < own.arrays.size(); ++index) {
      own.part->stores[index].commit(own.arrays[index]);
    }
    own.part->completeness->write(own.first, bytes_of(own.completeness));
  }
}

void PartWriter::expect_in_place() const {
  for (const Part* part : open_parts()) part->file.expect_in_place();
}

void PartWriter::start_write_back() const {
  for (const Part* part : open_parts()) part->file.start_write_back();
}

// The storage works on all of them while the first is waited for.
void PartWriter::sync() const {
  start_write_back();
  for (const Part* part : open_parts()) part->file.sync();
}

void PartWriter::close() {
  for (Part* part : open_parts()) {
    part->growing.expect_intact();
    part->growing.trim();
  }
  sync();
  expect_in_place();
  for (Part* part : open_parts()) part->file.close();
  for (std::unique_ptr<Part>& part : parts_) part.reset();
}

RowsForMain::RowsForMain(const Description& description) : description_(description) {
  for (const Reduction& reduction : description.reductions) {
    Reduction shrunk = reduction;
    if (nexus::is_in_parts(description, reduction)) shrunk.axes = {Axis{.centres = {0}}};
    shrunk.first_bin = shrunk_.empty() ? 0 : shrunk_.back().end_bin();
    shrunk_.push_back(std::move(shrunk));
  }
}

Rows RowsForMain::shrink(const Rows& rows, std::vector<float>& values) const {
  values.clear();
  const auto add = [&](std::span<const float> all, bool takes_means) {
    for (int64_t row = 0; row < rows.count && !all.empty(); ++row) {
      for (const Reduction& reduction : description_.reductions) {
        const auto bins =
            all.subspan(row * description_.row_bins() + reduction.first_bin, reduction.bins());
        if (nexus::is_in_parts(description_, reduction)) {
          values.push_back(takes_means ? nexus::mean_of_finite(bins) : NAN);
        } else {
          values.insert(values.end(), bins.begin(), bins.end());
        }
      }
    }
  };
  add(rows.intensity, description_.map != nullptr);
  const size_t intensities = values.size();
  add(rows.errors, false);
  Rows shrunk = rows;
  shrunk.intensity = std::span(values).first(intensities);
  shrunk.errors = std::span(values).subspan(intensities);
  shrunk.chunks = {};
  return shrunk;
}

}  // namespace ringsum
