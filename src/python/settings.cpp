// Options to and from dictionaries of plain Python values, by way of the table.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <map>

#include "geometry_files/poni.hpp"
#include "options/table.hpp"
#include "python/binding.hpp"

namespace ringsum::python {
namespace {

template <class T>
using Images = std::map<std::string, std::shared_ptr<const Image<T>>>;

// In the order of the enumerations, as ringsum._keywords knows them.
constexpr const char* word_names[] = {"truth",         "whole",   "real",  "text",
                                      "whole_or_text", "choice",  "slice", "source",
                                      "path",          "numbers", "image", "mask"};
constexpr const char* uses_names[] = {"one", "repeated", "listed", "named"};
constexpr const char* taker_names[] = {"none", "integrator", "call", "output"};

// Lists and tuples are flattened.
void add_values(nb::handle given, Values& values) {
  if (given.is_none()) return;
  if (nb::isinstance<nb::list>(given) || nb::isinstance<nb::tuple>(given)) {
    for (const nb::handle item : given) add_values(item, values);
  } else if (nb::isinstance<nb::bool_>(given)) {
    values.emplace_back(nb::cast<bool>(given));
  } else if (nb::isinstance<nb::int_>(given)) {
    values.emplace_back(nb::cast<int64_t>(given));
  } else if (nb::isinstance<nb::float_>(given)) {
    values.emplace_back(nb::cast<double>(given));
  } else if (nb::isinstance<nb::str>(given)) {
    values.emplace_back(from_str(given));
  } else {
    const auto array = nb::cast<nb::ndarray<const double, nb::c_contig>>(given);
    values.emplace_back(std::vector<double>(array.data(), array.data() + array.size()));
  }
}

nb::object object_of(const Value& value) {
  if (const auto* truth = std::get_if<bool>(&value)) return nb::cast(*truth);
  if (const auto* whole = std::get_if<int64_t>(&value)) return nb::cast(*whole);
  if (const auto* real = std::get_if<double>(&value)) return nb::cast(*real);
  if (const auto* text = std::get_if<std::string>(&value)) return to_str(*text);
  const auto held = std::make_shared<std::vector<double>>(std::get<std::vector<double>>(value));
  return nb::cast(nb::ndarray<nb::numpy, double>(held->data(), {held->size()}, keeper(held)));
}

// None, the one value, or a flat list.
nb::object object_of(const Option& option, const Values& values) {
  if (values.empty()) return nb::none();
  if (values.size() == 1 && option.uses == Uses::one) return object_of(values[0]);
  nb::list list;
  for (const Value& value : values) list.append(object_of(value));
  return list;
}

using Changes = std::vector<std::pair<const Option*, Values>>;

// Keys that name no option are their caller's.
Changes changes_in(const nb::dict& settings) {
  static const auto by_keyword = [] {
    std::map<std::string, const Option*> options;
    for_each_option([&](const Option& option) { options[option.python_name()] = &option; });
    return options;
  }();
  Changes changes;
  for (const auto [key, value] : settings) {
    const auto found = by_keyword.find(from_str(key));
    if (found != by_keyword.end())
      add_values(value, changes.emplace_back(found->second, Values()).second);
  }
  return changes;
}

template <class T>
void read_images(const nb::dict& settings, const char* key, Images<T>& images) {
  if (!settings.contains(key)) return;
  for (const auto [name, pixels] : nb::cast<nb::dict>(settings[key])) {
    const auto array = nb::cast<nb::ndarray<const T, nb::ndim<2>, nb::c_contig>>(pixels);
    const Shape shape{int64_t(array.shape(0)), int64_t(array.shape(1))};
    images[from_str(name)] = std::make_shared<Image<T>>(
        Image<T>{shape, std::vector<T>(array.data(), array.data() + array.size())});
  }
}

// Read-only views, each of which keeps its image alive.
template <class T>
nb::dict views_of(const Images<T>& images) {
  nb::dict arrays;
  for (const auto& [name, image] : images) {
    const auto rows = size_t(image->shape.rows);
    arrays[to_str(name)] = nb::cast(nb::ndarray<nb::numpy, const T>(
        image->values.data(), {rows, image->values.size() / rows}, keeper(image)));
  }
  return arrays;
}

// As ringsum._keywords.Option has them.
nb::list option_table() {
  nb::list table;
  for_each_option([&](const Option& option) {
    if (option.keyword == Keyword::none) return;
    nb::list words;
    for (const Word word : option.words) words.append(word_names[int(word)]);
    table.append(nb::make_tuple(to_str(option.python_name()), to_str(std::string(option.name)),
                                taker_names[int(option.keyword)], nb::tuple(words),
                                uses_names[int(option.uses)], to_str(option.python_type()),
                                to_str(option.default_text()), to_str(std::string(option.help))));
  });
  return table;
}

}  // namespace

nb::str to_str(const std::string& text) {
  PyObject* decoded = PyUnicode_DecodeFSDefaultAndSize(text.data(), std::ssize(text));
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

std::string from_str(nb::handle text) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(text.ptr(), &encoded) == 0) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

Options options_from(const nb::dict& settings) {
  Options options;
  for (const auto& [option, values] : changes_in(settings)) option->set(options, values);
  if (settings.contains("geometry") && !settings["geometry"].is_none()) {
    options.geometry = parse_geometry(from_str(settings["geometry"]));
  }
  read_images(settings, "masks_in_memory", options.masks_in_memory);
  read_images(settings, "images_in_memory", options.images_in_memory);
  return options;
}

nb::dict settings_of(const Options& options) {
  nb::dict settings;
  for_each_option([&](const Option& option) {
    settings[to_str(option.python_name())] = object_of(option, option.get(options));
  });
  settings["geometry"] = nb::none();
  if (options.geometry) settings["geometry"] = to_str(format_poni(*options.geometry));
  settings["masks_in_memory"] = views_of(options.masks_in_memory);
  settings["images_in_memory"] = views_of(options.images_in_memory);
  return settings;
}

Call call_from(const nb::dict& settings) {
  Changes changes = changes_in(settings);
  if (changes.empty()) return {};
  return {.change = [changes = std::move(changes)](Options& options) {
    for (const auto& [option, values] : changes) option->set(options, values);
  }};
}

void bind_options(nb::module_& module) {
  module.def("option_table", option_table);
  module.def("source_is_file",
             [](nb::handle source) { return names_a_file(Word::source, from_str(source)); });
}

}  // namespace ringsum::python
