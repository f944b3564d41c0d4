// Output names with fields, such as out/{folder}/{stem}_{scan:04}.h5.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace ringsum {

// A path keeps its slashes. In any other value they become _, as do control characters and leading
// dots, so that text from a file cannot lead outside the folder that the template names.
using FieldValue = std::variant<int64_t, double, std::string, std::filesystem::path>;
using Fields = std::map<std::string, FieldValue>;

// A field is {name} or {name:format}, with fmt's formats; a name begins with a letter or _.
// In a name that has fields, {{ and }} stand for braces. A name without any is taken as it is.
class NameTemplate {
 public:
  explicit NameTemplate(const std::string& text);

  bool has_fields() const { return !fields_.empty(); }
  bool has_field(const std::string& name) const;
  // The folder that every filled name lies in or below; empty for the current one.
  std::filesystem::path fixed_folder() const;
  // Throws InputError for a field that is not among `values`, or a format that does not suit it.
  std::filesystem::path fill(const Fields& values) const;

 private:
  struct Field {
    std::string text_before;
    std::string name;
    std::string format;  // with its colon, or empty
  };

  std::vector<Field> fields_;
  std::string ending_;
};

}  // namespace ringsum
