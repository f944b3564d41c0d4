// Which frames the prefetcher fetches, and when.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "source/files/prefetcher.hpp"

namespace ringsum {
namespace {

using Frames = std::vector<int64_t>;

// Every frame lies in the same small file.
class Prefetching : public testing::Test {
 protected:
  static constexpr uint64_t size = 1 << 16;

  Prefetching() { std::ofstream(path) << std::string(size, 'x'); }
  ~Prefetching() override {
    prefetcher.reset();
    std::filesystem::remove(path);
  }

  void drop_from_cache() const {
    const int descriptor = open(path.c_str(), O_RDONLY);
    fdatasync(descriptor);
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
    close(descriptor);
  }

  // Returns the frames fetched, once there are `count` or two seconds have passed.
  Frames wait_for(size_t count) {
    std::unique_lock lock(mutex);
    changed.wait_for(lock, std::chrono::seconds(2), [&] { return fetched.size() >= count; });
    std::ranges::sort(fetched);
    return fetched;
  }

  const std::filesystem::path path = "prefetched-" + std::to_string(getpid());
  const std::shared_ptr<InputFile> file = std::make_shared<InputFile>(path);
  const std::thread::id worker = std::this_thread::get_id();
  std::mutex mutex;
  std::condition_variable changed;
  Frames probed, fetched;
  const Prefetcher::Locate locate = [this](int64_t frame, std::vector<Extent>& extents) {
    const std::scoped_lock lock(mutex);
    (std::this_thread::get_id() == worker ? probed : fetched).push_back(frame);
    extents.push_back({file, 0, size});
    changed.notify_all();
  };
  std::optional<Prefetcher> prefetcher{locate};
};

TEST_F(Prefetching, OnlyProbesFilesThatAreInMemory) {
  // A probe that sleeps for any other reason, such as a page fault, passes for a cold one.
  for (int attempt = 0; attempt < 10 && (probed.size() != 4 || !wait_for(0).empty()); ++attempt) {
    prefetcher.emplace(locate);
    probed.clear();
    fetched.clear();
    for (int64_t at = 0; at < 256; at += 16) prefetcher->expect({at, 1, 16, 240 - at});
  }
  EXPECT_EQ(probed, (Frames{15, 79, 143, 207}));
  EXPECT_TRUE(wait_for(0).empty());
}

TEST_F(Prefetching, FetchesEachAnnouncedFrameOnceAndNoOthers) {
  drop_from_cache();
  prefetcher->expect({10, 3, 2, 2});
  if (wait_for(4).empty()) GTEST_SKIP() << "files in this folder stay in memory";
  prefetcher->expect({16, 3, 2, 1});
  prefetcher->expect({100, 3, 1, 1});
  EXPECT_EQ(wait_for(7), (Frames{10, 13, 16, 19, 22, 100, 103}));
}

}  // namespace
}  // namespace ringsum
