#include <gtest/gtest.h>

#include <random>

#include "output/name_template.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

std::string filled(const std::string& text, const Fields& values) {
  return NameTemplate(text).fill(values);
}

TEST(NameTemplate, FillsFieldsWithTheirFormats) {
  const Fields values = {{"scan", int64_t{7}}, {"t", 299.96}, {"folder", fs::path("a/b")}};
  EXPECT_EQ(filled("/out/{folder}/{{x}}_{scan:04}_{t:.0f}K.h5", values),
            "/out/a/b/{x}_0007_300K.h5");
  EXPECT_EQ(filled("{folder}/r.h5", {{"folder", fs::path()}}), "r.h5");
  EXPECT_EQ(filled("a//{1}{{.h5", values), "a//{1}{{.h5");
  for (const char* slip : {"{scna}", "{scan:.1f}", "{scan:99999999}"}) {
    EXPECT_THROW(filled(slip, values), InputError) << slip;
  }
}

TEST(NameTemplate, NoValueLeadsOutsideTheFolder) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string text;
    for (size_t left = random() % 7; left > 0; --left) text += "../a\n{"[random() % 6];
    const Fields values = {{"folder", fs::path(text)}, {"stem", text}};
    const fs::path name = filled("{folder}/{stem}/{stem}{folder}", values);
    EXPECT_TRUE(name.is_relative()) << text;
    for (const fs::path& part : name) EXPECT_FALSE(part.string().starts_with('.')) << text;
    EXPECT_EQ(name.string().find('\n'), std::string::npos);
  }
}

}  // namespace
}  // namespace ringsum
