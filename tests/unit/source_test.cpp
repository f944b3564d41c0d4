// What sources decide by themselves: which frames to fetch ahead, and when a scan has fallen
// silent.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "source/files/prefetcher.hpp"
#include "source/growing/growing_source.hpp"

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

  // Returns whether that works in this folder.
  bool drop_from_cache() const {
    const int descriptor = open(path.c_str(), O_RDONLY);
    fdatasync(descriptor);
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
    const bool is_cold = file->descriptor()->waits_for(size / 2);
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
    close(descriptor);
    return is_cold;
  }

  // Returns the frames located, once there are `count` or ten seconds have passed.
  Frames wait_for(size_t count) {
    std::unique_lock lock(mutex);
    changed.wait_for(lock, std::chrono::seconds(10), [&] { return located.size() >= count; });
    Frames sorted = located;
    std::ranges::sort(sorted);
    return sorted;
  }

  const std::filesystem::path path = "prefetched-" + std::to_string(getpid());
  const std::shared_ptr<InputFile> file = std::make_shared<InputFile>(path);
  std::mutex mutex;
  std::condition_variable changed;
  Frames located;
  int64_t lost_frame = -1;
  const Prefetcher::Locate locate = [this](int64_t frame, std::vector<Extent>& extents) {
    const std::scoped_lock lock(mutex);
    located.push_back(frame);
    changed.notify_all();
    if (frame == lost_frame) throw FrameError(FrameStatus::missing, "it is lost");
    extents.push_back({file, 0, size});
  };
  std::optional<Prefetcher> prefetcher{locate};
};

TEST_F(Prefetching, OnlyProbesFilesThatAreInMemory) {
  // A probe that sleeps for any other reason, such as a page fault, passes for a cold one.
  for (int attempt = 0; attempt < 10 && wait_for(0).size() != 4; ++attempt) {
    prefetcher.emplace(locate);
    located.clear();
    prefetcher->expect({0, 1, 16, 240});
    for (int64_t frame = 0; frame < 256; ++frame) prefetcher->reach(frame);
  }
  EXPECT_EQ(wait_for(0), (Frames{15, 79, 143, 207}));
}

TEST_F(Prefetching, FetchesEachAnnouncedFrameOnceAndNoOthers) {
  if (!drop_from_cache()) GTEST_SKIP() << "files in this folder stay in memory";
  lost_frame = 13;
  prefetcher->expect({10, 3, 2, 2});
  prefetcher->expect({16, 3, 2, 1});
  prefetcher->expect({100, 3, 1, 1});  // as after a stretch that is done already
  for (const int64_t frame : {10, 100, 13, 14, 25, 22, 10}) prefetcher->reach(frame);
  // The probe took the last frame of the first run.
  EXPECT_EQ(wait_for(8), (Frames{10, 13, 16, 19, 22, 22, 100, 103}));
}

TEST_F(Prefetching, HasFetchedAFrameOnceItIsReachedAndStaysNearIt) {
  if (!drop_from_cache()) GTEST_SKIP() << "files in this folder stay in memory";
  prefetcher->expect({0, 1, 1'000'000, 0});
  prefetcher->reach(0);
  prefetcher->reach(500'000);
  const Frames so_far = wait_for(0);
  EXPECT_TRUE(std::ranges::binary_search(so_far, 0));
  EXPECT_TRUE(std::ranges::binary_search(so_far, 500'000));
  const Frames all = wait_for(128);
  EXPECT_GE(all.size(), 128);
  EXPECT_TRUE(std::ranges::all_of(all, [](int64_t frame) { return frame % 500'000 < 20'000; }));
}

TEST(GrowingScan, IsNotGivenUpForTheTimeThatAListingTook) {
  struct Listing {
    bool shows_the_end = false;
    bool was_given_up = false;
  } listing;
  struct ListedFollower : Follower {
    explicit ListedFollower(Listing& seen) : listing(seen) {}
    Poll poll(bool gives_up) override {
      listing.was_given_up |= gives_up;
      Poll poll;
      poll.has_ended = gives_up || listing.shows_the_end;
      return poll;
    }
    bool yields_to_later_scans() const override { return false; }
    Listing& listing;
  };
  // The scan ends within the idle time, but only after the first listing has read its folder.
  constexpr std::chrono::milliseconds idle(100);
  FeedOptions options;
  options.idle_seconds = std::chrono::duration<double>(idle).count();
  options.max_frames = 1;
  const auto end = PollClock::now() + idle / 2;
  GrowingSource source(std::make_unique<ListedFollower>(listing), {}, options, [&] {
    listing.shows_the_end = PollClock::now() > end;
    if (!listing.shows_the_end) std::this_thread::sleep_for(2 * idle);
    return true;
  });
  EXPECT_TRUE(source.wait_beyond(0, {}).is_final);
  EXPECT_FALSE(listing.was_given_up);
}

}  // namespace
}  // namespace ringsum
