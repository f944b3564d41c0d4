// The lists of a NeXus output that have an entry for each frame, row, scan, file or dataset.
#pragma once

#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "output/column_store.hpp"
#include "output/sink.hpp"

namespace ringsum::nexus {

constexpr const char* file_bytes_path = "/entry/reduction/resume/file_bytes";
constexpr const char* file_times_path = "/entry/reduction/resume/file_times";
constexpr const char* stored_path = "/entry/reduction/resume/stored";
constexpr const char* files_path = "/entry/frames/files";
constexpr const char* source_file_path = "/entry/frames/source_file";
constexpr const char* source_dataset_path = "/entry/frames/source_dataset";
constexpr const char* source_index_path = "/entry/frames/source_index";
constexpr const char* monitor_path = "/entry/frames/monitor";
constexpr const char* status_path = "/entry/frames/status";
constexpr const char* invalid_pixels_path = "/entry/frames/invalid_pixels";
constexpr const char* overloads_path = "/entry/frames/overloads";
constexpr const char* time_path = "/entry/frames/time";
constexpr const char* frame_motors_path = "/entry/frames/motors/";
constexpr const char* row_monitor_path = "/entry/monitor/data";
// Only where frames are summed.
constexpr const char* row_status_path = "/entry/rows/status";
constexpr const char* row_first_frame_path = "/entry/rows/first_frame";
constexpr const char* row_frame_count_path = "/entry/rows/frame_count";
constexpr const char* frames_used_path = "/entry/rows/frames_used";
constexpr const char* row_time_path = "/entry/rows/time";
constexpr const char* row_motors_path = "/entry/rows/motors/";

// Part of a list. It refers to the facts that it is made from.
struct Column {
  std::string path;
  int64_t ListPlaces::*per = nullptr;
  std::variant<std::span<const uint8_t>, std::span<const int32_t>, std::span<const int64_t>,
               std::span<const double>, std::span<const std::string>>
      values;
  double blank = 0;  // stands for a number that is still to come
  std::string units{};

  bool holds_texts() const { return std::holds_alternative<std::span<const std::string>>(values); }
  int64_t element_bytes() const;
  void write_to(const ColumnStore& store, const ListPlaces& first) const;
};

// What the inputs say. A resumed run writes it again, as files that were missing may have come.
std::vector<Column> input_columns(const Description& description, const RowFacts& facts);
// What becomes of the frames. They have no values, and the frames' statuses come last.
std::vector<Column> outcome_columns(const Description& description);

// How long the lists can get.
ListPlaces capacities(const Description& description, const RowFacts& first);

// A name from a user or an input, made into one link.
std::string link_name(std::string name);
// The same, not yet taken.
std::string unique_link_name(std::string name, std::set<std::string>& taken);

// Makes the rows' monitor, time and motors those of the frames that they hold. They were laid out
// for all of their frames.
void leave_out_values(const ColumnStores& columns, const Rows& rows, const Grouping& grouping);

}  // namespace ringsum::nexus
