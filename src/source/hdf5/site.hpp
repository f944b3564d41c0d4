// The groups that speak of a dataset of frames, in each file that names it.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hdf5/node.hpp"

namespace ringsum::hdf5 {

struct Site {
  struct Holder {
    Node group;
    std::string name;  // of the frames in it
  };

  Node root;
  std::vector<Holder> holders;  // the first is on the way to the frames
  std::string entry = "/";
  std::string detector{};              // empty if there is none
  std::optional<Node> out_of_reach{};  // a group that may be the detector's
  std::vector<std::string> rivals{};   // detectors whose masks fit the frames equally well

  Node detector_group() const { return detector.empty() ? Node() : root / detector; }
  bool is_cxi() const;
};

class SiteFinder {
 public:
  // One for each file that holds more than the frames, outermost first. `places` are the names of
  // `frames`, which may be a group of numbered links. In the file `described`, a detector must
  // hold the frames itself, since it may well be that of the dataset that is made from them.
  std::vector<Site> find(std::span<const Place> places, const Node& frames,
                         const std::filesystem::path& described = {});

 private:
  struct Listing {
    std::vector<std::string> detectors, broken_links;

    void add_parts(const Node& group, const std::string& path, int depth);
  };
  using Signals = std::multimap<std::string, std::string>;  // paths, by Node::identity

  const Listing& listing_of(const Node& root, const std::string& entry);
  void find_detector(Site& site, const std::string& path, const Node& frames, bool may_guess);
  const Signals& annotated_signals(const Node& root, const std::string& entry);
  void add_other_holders(Site& site, const Node& frames);

  std::map<std::string, Listing> listings_;  // since thousands of scans may share an entry
  std::map<std::string, Signals> signals_;
};

bool is_detector(const Node& group);

// The nearest group around `path` that describes an instrument, or else the outermost.
std::string entry_around(const Node& root, const std::string& path);

}  // namespace ringsum::hdf5
