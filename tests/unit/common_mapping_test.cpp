// Mapped files that shrink, and faults that are not theirs.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <thread>

#include "common/file_mapping.hpp"

namespace ringsum {
namespace {

constexpr size_t frame_bytes = 1 << 20;

class Mapping : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    struct sigaction action = {};
    action.sa_sigaction = [](int, siginfo_t*, void*) { _exit(42); };
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, nullptr);
    allow_file_mappings();
  }

  Mapping() { std::ofstream(path) << std::string(3 * frame_bytes, 'x'); }
  ~Mapping() override { std::filesystem::remove(path); }

  void SetUp() override {
    if (!map(0)) GTEST_SKIP() << "this system cannot map files safely";
  }

  std::shared_ptr<const FileMapping> map(size_t frame) const {
    return FileMapping::of(file, frame * frame_bytes, frame_bytes);
  }

  static size_t count_in(const FileMapping& mapping, size_t frame) {
    return std::ranges::count(std::span(mapping.at(frame * frame_bytes), frame_bytes), 'x');
  }

  const std::filesystem::path path = "mapped-" + std::to_string(getpid());
  const std::shared_ptr<const InputFile> file = std::make_shared<InputFile>(path);
};

TEST_F(Mapping, NotesWhatAShrinkingFileLoses) {
  const auto first = map(0), second = map(1);
  std::filesystem::resize_file(path, frame_bytes * 3 / 2);
  EXPECT_EQ(count_in(*second, 1), frame_bytes / 2);
  EXPECT_EQ(count_in(*first, 0), frame_bytes);
  EXPECT_TRUE(second->has_lost(frame_bytes, frame_bytes));
  EXPECT_FALSE(first->has_lost(0, frame_bytes));
  EXPECT_THROW(file->expect_not_rewritten(), FrameError);
  EXPECT_EQ(map(2), nullptr);
}

TEST_F(Mapping, GivesNoZerosFromTheRestOfTheLastPage) {
  std::filesystem::resize_file(path, 3 * frame_bytes - 1);
  const auto cut = std::make_shared<InputFile>(path);
  EXPECT_NE(FileMapping::of(cut, frame_bytes, frame_bytes), nullptr);
  EXPECT_EQ(FileMapping::of(cut, 2 * frame_bytes, frame_bytes), nullptr);

  // It grows and shrinks again, to no less than it was first seen with.
  std::filesystem::resize_file(path, 3 * frame_bytes);
  EXPECT_NE(FileMapping::of(cut, 2 * frame_bytes, frame_bytes), nullptr);
  std::filesystem::resize_file(path, 3 * frame_bytes - 1);
  EXPECT_NO_THROW(cut->expect_not_rewritten(2 * frame_bytes));
  EXPECT_THROW(cut->expect_not_rewritten(3 * frame_bytes), FrameError);
}

TEST_F(Mapping, TakesAnyAddressThatADamagedIndexNames) {
  for (const uint64_t address : {uint64_t{1} << 63, uint64_t{0} - 10'000, uint64_t{0} - 100}) {
    EXPECT_NE(map(0), nullptr);
    EXPECT_EQ(FileMapping::of(file, address, frame_bytes), nullptr);
    EXPECT_FALSE(file->descriptor()->request(address, 4096));
  }
}

TEST_F(Mapping, GivesNoZerosForBytesThatHaveComeBack) {
  const auto old = map(1);
  std::filesystem::resize_file(path, 0);
  EXPECT_EQ(count_in(*old, 1), 0);
  std::ofstream(path) << std::string(3 * frame_bytes, 'x');
  EXPECT_TRUE(old->has_lost(frame_bytes, frame_bytes));
  EXPECT_EQ(count_in(*map(1), 1), frame_bytes);
}

TEST_F(Mapping, LeavesOtherFaultsToTheEarlierHandler) {
  const volatile uint8_t* const unknown = file->descriptor()->map(0, frame_bytes);
  std::filesystem::resize_file(path, 0);
  EXPECT_EXIT(std::ignore = uint8_t{*unknown}, testing::ExitedWithCode(42), "");
  EXPECT_EXIT(raise(SIGBUS), testing::ExitedWithCode(42), "");
}

TEST_F(Mapping, StopsUnderSomebodyElsesHandler) {
  struct sigaction ours = {}, theirs = {};
  theirs.sa_handler = SIG_DFL;
  sigaction(SIGBUS, &theirs, &ours);
  std::jthread([&] { EXPECT_EQ(map(0), nullptr); }).join();
  sigaction(SIGBUS, &ours, nullptr);
}

TEST_F(Mapping, MapsOnlySoMuchAtOnce) {
  const auto map_anew = [&] {
    return FileMapping::of(std::make_shared<InputFile>(path), 0, frame_bytes);
  };
  std::vector<std::shared_ptr<const FileMapping>> held;
  while (held.size() < 4090 && held.emplace_back(map_anew())) {
  }
  EXPECT_LE(held.size(), 32 * std::thread::hardware_concurrency() + 1);
  held.clear();
  EXPECT_NE(map_anew(), nullptr);
}

}  // namespace
}  // namespace ringsum
