// Shows the tests what a Source delivers, as lines of tab-separated fields on standard output.
//
//   source_probe FOLDER [KEY=VALUE...] -- INPUT...
//
// Pixels go to FOLDER/pixels, four bytes' space for each, and the mask to FOLDER/mask. With a
// FOLDER of "-" frames are read and dropped.
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <map>

#include "common/parallel.hpp"
#include "ringsum/error.hpp"
#include "source/files/pixels.hpp"
#include "source/scan_list.hpp"
#include "source/source.hpp"

namespace {

using namespace ringsum;

class Dump {
 public:
  Dump(const std::string& folder, const char* name)
      : file_(folder == "-"
                  ? -1
                  : open((folder + "/" + name).c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0644)) {}
  void write(const void* bytes, size_t size, int64_t offset = 0) const {
    if (file_ >= 0 && pwrite(file_, bytes, size, offset) < 0) throw RunError("cannot write");
  }

 private:
  int file_;
};

void dump_frames(const Source& source, const Dump& dump, int threads) {
  const Shape shape = source.shape();
  std::vector<std::string> lines(source.promised_frames().value_or(0));
  std::vector<std::deque<EncodedFrame>> held(threads);  // as engines hold a batch
  parallel_for(source.promised_frames().value_or(0), threads, [&](int64_t number, int worker) {
    const FrameOrigin origin = source.origin(number);
    lines[number] =
        fmt::format("frame\t{}\t{}\t", source.parts()[origin.part].file.string(), origin.index);
    try {
      const EncodedFrame frame = source.open_frame(number, {});
      PooledBuffer scratch;
      dump.write(raw_pixels(frame, shape, scratch), shape.pixels() * pixel_bytes(frame.format.type),
                 number * shape.pixels() * 4);
      lines[number] += fmt::format("0\t{}\t{}\t{}\t{}\t{}", name(frame.format.type),
                                   frame.encoding == Encoding::raw ? "raw" : "bitshuffle",
                                   frame.bytes->held_bytes() == 0 ? "file" : "memory",
                                   frame.format.lowest_valid, frame.format.highest_valid);
      held[worker].push_back(frame);
      if (held[worker].size() > 16) held[worker].pop_front();
    } catch (const FrameError& error) {
      lines[number] += fmt::format("{}\t{}", static_cast<int>(error.status()), error.what());
    }
  });
  for (const std::string& line : lines) fmt::print("{}\n", line);
}

void print_values(const FrameValues& values) {
  fmt::print("values\t{}\t{}\t{}\n", values.name, values.units, fmt::join(values.values, "\t"));
}

template <class Value>
void dump_image(const Image<Value>& image, const Dump& dump) {
  fmt::print("shape\t{}\t{}\n", image.shape.rows, image.shape.columns);
  dump.write(image.values.data(), image.values.size() * sizeof(Value));
}

void probe(const std::string& folder, std::map<std::string, std::string> keys,
           SourceOptions options) {
  const Dump pixels(folder, "pixels"), masks(folder, "mask");
  options.recursive = keys.contains("recursive");
  options.camera = keys["camera"];
  options.scans = keys["scans"];
  if (keys.contains("modules")) options.modules = std::stoi(keys["modules"]);
  if (keys.contains("rows"))
    options.stacked_shape = {std::stoi(keys["rows"]), std::stoi(keys["columns"])};
  if (keys["as"] == "scans") {
    fmt::print("shape\t0\t0\n");
    const ScanList list(
        options, [](const std::string&) {}, [](const std::string&) {});
    for (const ListedScan& scan : list.scans()) {
      fmt::print("notice\t{} {} {}\n", scan.stem, scan.number, fmt::join(scan.inputs, " "));
    }
    return;
  }
  if (keys["as"] == "image")
    return dump_image(read_stacked_image(options.inputs.at(0), options.stacked_shape), pixels);
  if (keys["as"] == "mask")
    return dump_image(read_stacked_mask(options.inputs.at(0), options.stacked_shape), masks);
  if (keys.contains("channel")) options.channel = keys["channel"];
  options.use_file_mask = keys["file_mask"] != "False";
  options.trust.numbering = keys.contains("trust_numbering");
  const Notify print = [](const std::string& text) { fmt::print("notice\t{}\n", text); };
  const auto source = open_source(options, print, print);
  dump_image(Mask{source->shape(), source->pixel_mask().values}, masks);
  for (const auto& file : source->files()) fmt::print("file\t{}\n", file.string());
  for (const FrameValues& values : source->motors_and_counters()) print_values(values);
  if (keys.contains("facts")) {
    print_values({"times", "", source->facts({0, 1, source->promised_frames().value_or(0)}).times});
    for (const auto& file : source->shared_files())
      print(fmt::format("shared {}", file.filename().string()));
    for (const ScanSpan& scan : source->scan_spans())
      print(fmt::format("{} of {} at {}", scan.title, scan.sample, scan.start_time));
  }
  if (keys.contains("monitor")) {
    print_values({"monitor", "", source->monitor(keys["monitor"]).values});
  }
  if (keys.contains("geometry")) {
    const StatedGeometry g = source->geometry();
    fmt::print(
        "geometry\t{}\n",
        fmt::join(std::vector<double>{g.distance, g.poni1, g.poni2, g.rot1, g.rot2, g.rot3,
                                      g.detector.pixel1, g.detector.pixel2,
                                      1.0 * g.detector.orientation, g.wavelength.value_or(0)},
                  "\t"));
  }
  // A shell command, which stands for whatever else touches the files during a run.
  // NOLINTNEXTLINE(cert-env33-c,concurrency-mt-unsafe)
  if (keys.contains("once_open") && std::system(keys["once_open"].c_str()) != 0) {
    throw RunError("the command failed");
  }
  dump_frames(*source, pixels, keys.contains("threads") ? std::stoi(keys["threads"]) : 2);
}

}  // namespace

int main(int count, char** arguments) try {
  std::map<std::string, std::string> keys;
  int i = 2;
  for (; i < count && std::string_view(arguments[i]) != "--"; ++i) {
    const std::string pair = arguments[i];
    keys[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
  }
  if (i >= count) return 1;
  SourceOptions options;
  options.inputs.assign(arguments + i + 1, arguments + count);
  probe(arguments[1], std::move(keys), std::move(options));
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
}
