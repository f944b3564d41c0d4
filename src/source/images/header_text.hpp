// Reading the text in image headers.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/text.hpp"
#include "source/images/content.hpp"
#include "source/images/image_file.hpp"
#include "source/images/stored_frame.hpp"

namespace ringsum::images {

// Short, printable and in quotes, for a message.
std::string quote(std::string_view text);

// Throws FrameError, naming `what`, unless the text is a whole number of zero or more.
int64_t to_count(std::string_view text, std::string_view what);

// The text from `offset` up to and with the first of `endings`, or to the end of the file if there
// is none. Throws FrameError past the limit on headers.
std::string read_until(const Content& content, size_t offset,
                       std::initializer_list<std::string_view> endings);

// Entries of the form KEY, `assign`, VALUE. Keys match in any letter case, and the last one wins.
class Fields {
 public:
  Fields(std::string_view text, std::string_view separators, char assign);

  std::optional<std::string_view> find(std::string_view key) const;
  // These throw FrameError if the key is absent and has no fallback.
  std::string_view text(std::string_view key) const;
  int64_t count(std::string_view key, std::optional<int64_t> fallback = std::nullopt) const;
  // The number at `position` in the value, if the key is there. Throws FrameError if it is no
  // finite number.
  std::optional<double> number(std::string_view key, size_t position = 0) const;
  // Whether an entry about the detector names a DECTRIS model.
  bool names_dectris_detector() const;
  // The entries that hold a number, perhaps with a unit after it.
  std::vector<HeaderValue> numbers() const;

 private:
  std::vector<std::pair<std::string_view, std::string_view>> entries_;  // views of the text
};

// A DECTRIS header has lines like "# Exposure_time 0.1 s".
std::vector<HeaderValue> dectris_values(std::string_view text);
Meaning dectris_meaning(std::string_view text, SampleType sample);
bool is_dectris_model(std::string_view text);

// From Dummy and DDummy, which converters carry from EDF headers into others.
std::optional<Dummy> edf_dummy(const Fields& fields);
// The highest valid count. As in dectris_meaning, floats have none.
std::optional<double> edf_cutoff(const Fields& fields, SampleType sample);

// Adds them under the names that HeaderValue gives, where they are stated.
void add_wavelength_and_distance(std::optional<double> angstrom, std::optional<double> millimetres,
                                 std::vector<HeaderValue>& values);

}  // namespace ringsum::images
