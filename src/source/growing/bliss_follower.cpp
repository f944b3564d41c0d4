// follow_bliss_scan of follower.hpp.
#include <fmt/format.h>

#include <utility>

#include "source/growing/taker.hpp"
#include "source/hdf5/describe.hpp"
#include "source/hdf5/scanner.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

class BlissFollower final : public Follower {
 public:
  BlissFollower(const FoundScan& scan, const FeedOptions& options, FileWatch& watch)
      : options_(options),
        watch_(watch),
        file_(scan.file),
        entry_(scan.entry),
        camera_(scan.listed.camera),
        folder_(hdf5::lima_folder(scan.file, scan.listed.number)),
        taker_(options, watch),
        dataset_file_(watch),
        data_files_(watch) {
    dataset_file_.add(file_);
  }

  // Bliss runs scans side by side, and says when each has ended.
  bool yields_to_later_scans() const override { return false; }

  Poll poll(bool gives_up) override {
    Poll poll;
    data_files_.add(lima_file());
    dataset_file_.look();
    poll.has_changed = data_files_.look();
    if (!gives_up && !dataset_file_.is_worth_opening() && !data_files_.is_worth_opening() &&
        !taker_.holds_frames_back())
      return poll;
    try {
      poll.has_ended = take(gives_up, poll);
    } catch (const InputError& error) {
      poll.problem = error.what();
    }
    poll.has_ended |= gives_up;
    return poll;
  }

 private:
  fs::path lima_file() const { return folder_ / fmt::format("{}_{:04}.h5", camera_, lima_files_); }

  bool take(bool gives_up, Poll& poll) {
    const hdf5::Node root = hdf5::Node::root(file_), entry = root / entry_;
    if (!entry.found()) throw InputError(file_.string() + ": " + entry.fault().cause);
    // Before the frames, so that they are never the older.
    const bool has_ended = (entry / "end_time").found() || !(entry / "start_time").found();
    const hdf5::EntryFrames frames = hdf5::read_bliss_entry(entry, camera_);
    const std::vector<int64_t> points = (entry / "measurement/epoch").dimensions();
    poll.has_changed |= std::exchange(points_, points) != points;
    const int64_t promised = options_.source.trust.numbering ? frames.linked : frames.promised;
    // Where Lima is prepared anew for each point or line, it is told only of those frames.
    const hdf5::Node asked = entry / "instrument" / camera_ / "acq_parameters";
    const bool is_known = has_ended ? frames.is_linked
                                    : (asked / "acq_nb_frames").number() > 0 &&
                                          (asked / "prepare_once").number() != 0;
    if (is_known && promised > 0) poll.promised = promised;

    hdf5::Scanner scanner(options_.source);
    std::optional<Scan> scan = frames.is_linked
                                   ? scanner.scan_below(root, frames.dataset)
                                   : scan_of_lima_files(root, scanner, has_ended || gives_up);
    if (!scan) return has_ended;
    data_files_.add(*scan);
    if (!taker_.take(*scan, has_ended, has_ended, gives_up, {}, poll)) return false;
    const Fault fault{FrameStatus::missing, has_ended ? "the scan was aborted before this frame"
                                                      : "the scan has not finished"};
    if (promised > taker_.taken)
      poll.arrivals.push_back({promised - taker_.taken, nullptr, 0, fault, file_});
    return true;
  }

  // The frames of the files that Lima has closed, as the virtual dataset will have them.
  std::optional<Scan> scan_of_lima_files(const hdf5::Node& root, hdf5::Scanner& scanner,
                                         bool is_last) {
    for (; hdf5::is_closed(lima_file()) && (is_last || watch_.is_settled(lima_file()));
         ++lima_files_) {
      const Scan part = scanner.scan(lima_file(), "")[0];
      ranges_.insert(ranges_.end(), part.ranges.begin(), part.ranges.end());
    }
    data_files_.add(lima_file());
    if (ranges_.empty()) return std::nullopt;
    const std::string detector = entry_ + "/instrument/" + camera_;
    const Shape shape = ranges_[0].stack->shape();
    Scan scan = hdf5::absent_scan(root, entry_ + "/measurement/" + camera_, {}, 0, shape);
    scan.detector = detector;
    scan.ranges = ranges_;
    const hdf5::Site site{root, {{root / detector, "data"}}, entry_, detector};
    hdf5::Opener opener(options_.source);
    const auto description =
        hdf5::describe_pixels({&site, 1}, {scan.frames(), shape.rows, shape.columns}, opener);
    int64_t first_image = 0;
    for (StackRange& range : scan.ranges) {
      range.stack = described_stack(range.stack, description, first_image);
      first_image += range.frames;
    }
    return scan;
  }

  const FeedOptions& options_;
  FileWatch& watch_;
  fs::path file_;
  std::string entry_, camera_;
  fs::path folder_;
  Taker taker_;
  Changes dataset_file_, data_files_;
  std::vector<int64_t> points_;
  int64_t lima_files_ = 0;
  std::vector<StackRange> ranges_;  // of those
};

}  // namespace

std::unique_ptr<Follower> follow_bliss_scan(const FoundScan& scan, const FeedOptions& options,
                                            FileWatch& watch) {
  return std::make_unique<BlissFollower>(scan, options, watch);
}

}  // namespace ringsum
