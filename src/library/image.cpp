#include "image/image.hpp"

namespace ringsum {
namespace {

Observer with_every_function(Observer observer) {
  const auto ignore = [](const std::string&) {};
  if (!observer.notify) observer.notify = ignore;
  if (!observer.warn) observer.warn = ignore;
  return observer;
}

}  // namespace

ImageResult make_image(const Options& options, const ImageRequest& request,
                       const Observer& observer) {
  return reduce_to_image(nullptr, options, request, with_every_function(observer));
}

ImageResult make_image(const Frames& frames, const Options& options, const ImageRequest& request,
                       const Observer& observer) {
  return reduce_to_image(&frames, options, request, with_every_function(observer));
}

}  // namespace ringsum
