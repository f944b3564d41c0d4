// What the files of ringsum._core share. The module is private: python/ringsum is its only user,
// and has checked the types of what it passes.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "ringsum/integrator.hpp"

namespace ringsum::python {

namespace nb = nanobind;

// Texts can hold file names, which are any bytes, so they cross as os.fsdecode has them.
nb::str to_str(const std::string& text);
std::string from_str(nb::handle text);

template <class Texts>
nb::list to_list(const Texts& texts) {
  nb::list list;
  for (const auto& text : texts) list.append(to_str(text));
  return list;
}

inline std::vector<std::string> from_list(nb::handle list) {
  std::vector<std::string> texts;
  for (const nb::handle text : list) texts.push_back(from_str(text));
  return texts;
}

// A base for an array, which keeps `owner` alive.
inline nb::capsule keeper(std::shared_ptr<const void> owner) {
  return {new std::shared_ptr<const void>(std::move(owner)),
          [](void* held) noexcept { delete static_cast<std::shared_ptr<const void>*>(held); }};
}

// `settings` has Python's keywords as keys; those that it lacks keep their defaults.
Options options_from(const nb::dict& settings);
Call call_from(const nb::dict& settings);
// The inverse of options_from.
nb::dict settings_of(const Options& options);

// From a ringsum._frames.Frames, which must outlive them.
Frames frames_from(nb::handle given);

nb::dict to_dict(Result result);
// Adds the failures, the devices and the seconds.
void add_summary(nb::dict& fields, const Summary& summary);
nb::list failures_of(const Summary& summary);

void bind_options(nb::module_& module);
void bind_csr_plan(nb::module_& module);
void bind_foreign(nb::module_& module);
void bind_export(nb::module_& module);
void bind_hdf5_file(nb::module_& module);
void bind_scans(nb::module_& module);
void bind_live(nb::module_& module);
void bind_sums(nb::module_& module);
void bind_pyfai(nb::module_& module);

}  // namespace ringsum::python
