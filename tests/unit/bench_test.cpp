// Which stage is named as the limit, given made-up rates.
#include "bench/bench.hpp"

#include <gtest/gtest.h>

namespace ringsum {
namespace {

// Every stage runs `gain` times as fast on eight threads.
BenchResult cpu_rates(double whole, double read, double read_decode, double write,
                      double gain = 8) {
  BenchResult result;
  for (const auto& [threads, factor] : {std::pair(1, 1.0), {8, gain}}) {
    result.rates.push_back({"cpu", "whole", threads, whole * factor});
    result.rates.push_back({"cpu", "write", threads, write * factor});
    result.rates.push_back({"cpu", "read", threads, read * factor});
    result.rates.push_back({"cpu", "read_decode", threads, read_decode * factor});
  }
  return result;
}

BenchResult with_card(double whole, double feed, double bus, double kernel, double write = 1e6) {
  BenchResult result = cpu_rates(250, 2000, 1000, 10'000);
  result.rates.insert(result.rates.end(), {{"cuda:0", "whole", 8, whole},
                                           {"cuda:0", "write", 8, write},
                                           {"cuda:0", "feed", 8, feed},
                                           {"cuda:0", "bus", 8, bus},
                                           {"cuda:0", "kernel", 8, kernel}});
  return result;
}

TEST(Stages, EachIsWhatItAddsToThoseBefore) {
  const StageSeconds seconds = cpu_rates(250, 2000, 800, 10'000).stage_seconds().value();
  EXPECT_DOUBLE_EQ(seconds.read.value(), 0.5e-3);
  EXPECT_DOUBLE_EQ(seconds.decode, 0.75e-3);
  EXPECT_DOUBLE_EQ(seconds.integrate, 2.65e-3);
  EXPECT_DOUBLE_EQ(seconds.write, 0.1e-3);
}

TEST(Limits, OfTheCpu) {
  EXPECT_EQ(cpu_rates(250, 2000, 1000, 10'000).limit().stage, "integrate");
  EXPECT_EQ(cpu_rates(250, 2000, 300, 10'000).limit().stage, "decode");
  EXPECT_EQ(cpu_rates(250, 400, 350, 10'000).limit().stage, "read");
  EXPECT_EQ(cpu_rates(250, 2000, 1000, 400).limit().stage, "write");
}

TEST(Limits, MoreCoresAreAdvisedOnlyIfThreadsHelp) {
  EXPECT_TRUE(cpu_rates(250, 2000, 1000, 1e4).limit().words.ends_with("More cores would help."));
  EXPECT_NE(cpu_rates(250, 2000, 1000, 1e4, 3).limit().words.find("8 threads give only 3.0 times"),
            std::string::npos);
}

TEST(Limits, OfTheFastestDevice) {
  EXPECT_EQ(with_card(9000, 10'000, 22'000, 40'000).limit().stage, "feed");
  EXPECT_EQ(with_card(20'000, 21'000, 22'000, 40'000).limit().stage, "bus");
  EXPECT_EQ(with_card(9000, 21'000, 22'000, 10'000).limit().stage, "kernel");
  EXPECT_EQ(with_card(4000, 21'000, 22'000, 40'000, 5000).limit().stage, "write");
  EXPECT_EQ(with_card(900, 21'000, 22'000, 1000).limit().device, "cpu");
}

TEST(Limits, StorageOnlyIfItIsSlowerThanAllDevicesTogether) {
  BenchResult result = with_card(20'000, 21'000, 22'000, 40'000);
  result.rates.push_back({"cpu", "storage", 16, 20'500});
  EXPECT_EQ(result.limit().stage, "bus");
  result.rates.push_back({"cpu,cuda:0", "whole", 8, 21'000});
  EXPECT_EQ(result.limit().stage, "storage");
  EXPECT_NE(result.limit().words.find("21000 frames/s on cpu,cuda:0"), std::string::npos);
}

}  // namespace
}  // namespace ringsum
