// Turns datasets into stacks, whatever their layout.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "source/datasets/dataset.hpp"
#include "source/hdf5/pixel_mask.hpp"
#include "source/hdf5/site.hpp"
#include "source/source.hpp"

namespace ringsum::hdf5 {

// A data file that is both an input and a master's source is opened once. Throws InputError.
class Opener {
 public:
  explicit Opener(const SourceOptions& options = {});

  const SourceOptions& options() const { return options_; }  // less the inputs
  SiteFinder& sites() { return sites_; }

  StackPointer open(const Node& dataset);
  // With its third last axis merged into the next, if each such image is stored in one piece that
  // we can decode. Otherwise null.
  StackPointer open_merged(const Node& dataset);
  // With what the files on its route say of its pixels. `referrer` makes its frames of these.
  StackPointer open_source(const Route& route, const std::filesystem::path& referrer);
  // As stored_masks, but made once.
  std::shared_ptr<const MaskSet> masks(const Node& dataset, size_t axes, Shape shape,
                                       MaskBits bits);
  // Why libhdf5 would read fill values in place of some of the dataset; empty if it would not.
  std::string lost_sources(const Node& dataset);

 private:
  StackPointer open_anew(const Node& dataset);

  SourceOptions options_;
  std::shared_ptr<Caches> caches_ = std::make_shared<Caches>();
  std::map<std::string, StackPointer> opened_, sources_;
  std::map<std::string, std::shared_ptr<const MaskSet>> masks_;
  SiteFinder sites_;
  int depth_ = 0;
};

}  // namespace ringsum::hdf5
