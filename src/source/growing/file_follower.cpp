// follow_files of follower.hpp.
#include <algorithm>
#include <cmath>

#include "hdf5/layout.hpp"
#include "source/growing/taker.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

// How long a file may be absent or stuck once a later one is there. Writers work in parallel.
constexpr double seconds_for_stragglers = 10;

// Of a dataset that cannot grow, or of a master that counts its images.
std::optional<int64_t> frames_promised_by(const Scan& scan) {
  if (scan.image) return std::nullopt;
  const hdf5::Node root = hdf5::Node::root(scan.file), frames = root / scan.dataset;
  const bool is_fixed = frames.is_dataset()
                            ? !hdf5::layout_of(frames).can_grow
                            : !scan.detector.empty() &&
                                  (root / scan.detector / "detectorSpecific/nimages").number() > 0;
  return is_fixed && scan.frames() > 0 ? std::optional(scan.frames()) : std::nullopt;
}

class FileFollower final : public Follower {
 public:
  FileFollower(const Input& first, Scan like, std::unique_ptr<FileSupply> supply,
               const FeedOptions& options, FileWatch& watch)
      : options_(options),
        watch_(watch),
        supply_(std::move(supply)),
        like_(std::move(like)),
        input_(first),
        taker_(options, watch),
        changes_(watch) {
    changes_.add(input_.file);
  }

  bool yields_to_later_scans() const override { return true; }

  Poll poll(bool gives_up) override {
    constexpr int files_at_once = 256;
    const double patience =
        std::min(seconds_for_stragglers, options_.idle_seconds.value_or(INFINITY) / 2);
    Poll poll;
    for (int files = 0; files < files_at_once; ++files) {
      std::optional<NextFile> next = supply_ ? supply_->peek() : std::nullopt;
      const bool has_changed = changes_.look();
      poll.has_changed |= has_changed;
      if (!next || has_changed) next_since_.reset();
      if (next && !next_since_) next_since_ = PollClock::now();
      const bool is_overdue = gives_up || (next_since_ && seconds_from(*next_since_) > patience);
      // An image file may gain frames after it seemed whole.
      is_done_ &= !has_changed;
      if (!is_done_ && (is_overdue || changes_.is_worth_opening() || taker_.holds_frames_back())) {
        is_done_ = take_file(is_overdue, poll);
      }
      if (!is_done_) return poll;
      if (!next) {
        poll.has_ended = gives_up || !supply_ || !supply_->may_bring_more();
        return poll;
      }
      if (!next->passed.empty() && !is_overdue) return poll;
      go_on_to(*next, poll);
    }
    poll.has_more = true;
    return poll;
  }

 private:
  void go_on_to(const NextFile& next, Poll& poll) {
    frames_ += taker_.taken;
    for (const fs::path& file : next.passed) {
      const Fault fault{FrameStatus::missing,
                        "the files' numbers jump; if no file is lost, give --trust numbering"};
      frames_ += poll.arrivals.emplace_back(Arrival{usual_frames(), nullptr, 0, fault, file}).count;
    }
    supply_->pop();
    input_ = next.input;
    changes_.start_anew();
    changes_.add(input_.file);
    taker_.begin(frames_, like_.frames() > 0 ? &like_ : nullptr);
    is_done_ = false;
    next_since_.reset();
    poll.has_changed = true;
  }

  int64_t usual_frames() const { return std::max<int64_t>(like_.frames(), 1); }

  bool take_file(bool gives_up, Poll& poll) try {
    std::vector<Candidate> files = read_candidates({input_}, options_.source);
    if (files[0].scans.empty()) throw InputError(files[0].problem);
    const Scan& scan = files[0].scans[0];
    changes_.add(scan);
    if (!supply_ && taker_.taken == 0) poll.promised = frames_promised_by(scan);
    // A writer may lay out its file and close it, before it opens it for the frames.
    const bool is_done =
        taker_.take(scan, false, scan.frames() > 0, gives_up, image_fault(scan), poll);
    if (is_done && frames_ == 0) like_ = scan;
    return is_done;
  } catch (const InputError& error) {
    poll.problem = error.what();
    if (gives_up && supply_ && taker_.taken < usual_frames()) {
      poll.arrivals.push_back({usual_frames() - taker_.taken,
                               nullptr,
                               0,
                               {FrameStatus::damaged, poll.problem},
                               input_.file});
      taker_.taken = usual_frames();
    }
    return gives_up;
  }

  // Decoding each image twice would halve the rate, so one that the writer has long left behind is
  // judged only when it is integrated.
  Fault image_fault(const Scan& scan) {
    constexpr int64_t long_ago = 5'000'000'000;  // nanoseconds
    if (!scan.image || !watch_.is_settled(scan.file)) return {};
    const bool is_old =
        supply_ && supply_->latest_time() - watch_.note(scan.file).modified > long_ago;
    return is_old ? Fault{} : check_last_image(scan);
  }

  const FeedOptions& options_;
  FileWatch& watch_;
  std::unique_ptr<FileSupply> supply_;
  Scan like_;
  Input input_;  // the present file
  Taker taker_;
  Changes changes_;
  int64_t frames_ = 0;  // before it
  bool is_done_ = false;
  std::optional<PollClock::time_point> next_since_;  // a later file has waited since then
};

}  // namespace

std::unique_ptr<Follower> follow_files(const Input& first, Scan like,
                                       std::unique_ptr<FileSupply> supply,
                                       const FeedOptions& options, FileWatch& watch) {
  return std::make_unique<FileFollower>(first, std::move(like), std::move(supply), options, watch);
}

}  // namespace ringsum
