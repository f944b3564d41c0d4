// Finding the nodes of a chunk index without libhdf5.
#include <gtest/gtest.h>
#include <hdf5.h>

#include <algorithm>
#include <random>
#include <string_view>

#include "hdf5/metadata_hints.hpp"

namespace ringsum::hdf5 {
namespace {

// Of 300 frames, each a chunk.
std::vector<uint8_t> file_with_axes(int axes) {
  std::vector<hsize_t> chunk(axes, 2);
  chunk[0] = 1;
  std::vector<hsize_t> sizes = chunk;
  sizes[0] = 300;
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS), layout = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_fapl_core(access, 1 << 16, false);
  H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST);
  H5Pset_chunk(layout, axes, chunk.data());
  H5Pset_alloc_time(layout, H5D_ALLOC_TIME_EARLY);
  const hid_t file = H5Fcreate("in memory", H5F_ACC_TRUNC, H5P_DEFAULT, access);
  const hid_t space = H5Screate_simple(axes, sizes.data(), nullptr);
  H5Dclose(H5Dcreate2(file, "data", H5T_NATIVE_INT, space, H5P_DEFAULT, layout, H5P_DEFAULT));
  H5Fflush(file, H5F_SCOPE_GLOBAL);
  std::vector<uint8_t> bytes(H5Fget_file_image(file, nullptr, 0));
  H5Fget_file_image(file, bytes.data(), bytes.size());
  for (const hid_t id : {space, file, layout, access}) H5Idec_ref(id);
  return bytes;
}

std::vector<uint64_t> places_of(std::string_view start, const std::vector<uint8_t>& bytes) {
  const std::string text(bytes.begin(), bytes.end());
  std::vector<uint64_t> places;
  for (size_t at = 0; (at = text.find(start, at)) != text.npos; ++at) places.push_back(at);
  return places;
}

TEST(IndexChildren, AreTheLeaves) {
  for (const int axes : {3, 4, 5}) {
    const std::vector<uint8_t> bytes = file_with_axes(axes);
    const std::vector<uint64_t> leaves = places_of({"TREE\1\0", 6}, bytes);
    std::vector<uint64_t> children = index_children(bytes);
    std::ranges::sort(children);
    EXPECT_GE(leaves.size(), 5);
    EXPECT_EQ(children, leaves);
    EXPECT_TRUE(index_children(std::span(bytes).subspan(leaves.back())).empty());
  }
}

TEST(IndexChildren, ComeFromWithinADamagedNode) {
  const std::vector<uint8_t> bytes = file_with_axes(3);
  const auto root = bytes.begin() + places_of("TREE\1\1", bytes).at(0);
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::vector<uint8_t> node(root, root + 1 + random() % 400);
    for (int change = 0; change < 4; ++change) node[random() % node.size()] = random();
    EXPECT_LE(index_children(node).size(), node.size() / 32);
  }
}

}  // namespace
}  // namespace ringsum::hdf5
