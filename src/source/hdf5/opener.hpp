// Turns datasets into stacks, whatever their layout.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "source/hdf5/layout.hpp"

namespace ringsum::hdf5 {

// A data file that is both an input and a master's source is opened once. Throws InputError.
class Opener {
 public:
  Opener();

  StackPointer open(const Node& dataset);

 private:
  StackPointer open_anew(const Node& dataset);

  std::shared_ptr<Caches> caches_ = std::make_shared<Caches>();
  std::map<std::string, StackPointer> opened_;
  int depth_ = 0;
};

}  // namespace ringsum::hdf5
