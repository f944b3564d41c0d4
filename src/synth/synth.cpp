#include "synth/synth.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <system_error>

#include "common/cores.hpp"
#include "common/parallel.hpp"
#include "geometry_files/poni.hpp"
#include "hdf5/handle.hpp"
#include "output/hdf5_node.hpp"
#include "ringsum/error.hpp"
#include "synth/workload.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using hdf5::check;
using hdf5::Handle;

constexpr int64_t most_files = 999999;  // their numbers have six digits
constexpr int64_t most_frames = int64_t{1} << 30;

// The root's `creator`, by which --overwrite tells these frames from a detector's.
constexpr const char* synth_creator = "ringsum synth";

// Its parameters are a version in two numbers, the pixel's bytes, the block size (0 for the usual)
// and the compressor. Where the filter's plugin is installed, it puts the first three in itself.
void declare_bitshuffle_lz4(hid_t creation, unsigned bytes) {
  constexpr H5Z_filter_t bitshuffle = 32008;
  const unsigned parameters[] = {0, 4, bytes, 0, 2};
  const size_t first = H5Zfilter_avail(bitshuffle) > 0 ? 3 : 0;
  check(H5Pset_filter(creation, bitshuffle, H5Z_FLAG_OPTIONAL, std::size(parameters) - first,
                      parameters + first),
        "cannot declare the filter");
}

Handle create_dataset(hid_t file, const Workload& workload, int64_t frames) {
  const Shape shape = workload.geometry.detector.shape.value();
  const hsize_t sizes[] = {hsize_t(frames), hsize_t(shape.rows), hsize_t(shape.columns)};
  const hsize_t chunk[] = {1, sizes[1], sizes[2]};
  const Handle space(H5Screate_simple(3, sizes, nullptr), "cannot describe the stack");
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE), "cannot describe the storage");
  check(H5Pset_chunk(creation, 3, chunk), "cannot set the chunks");
  check(H5Pset_obj_track_times(creation, false), "cannot leave out the time");
  declare_bitshuffle_lz4(creation, pixel_bytes(workload.type));
  const hid_t type = workload.type == PixelType::uint16 ? H5T_STD_U16LE : H5T_STD_U32LE;
  return {H5Dcreate2(file, "data", type, space, H5P_DEFAULT, creation, H5P_DEFAULT),
          "cannot create /data"};
}

// Chunks are made a batch at a time and written in order, as a detector would. Returns their bytes.
int64_t write_frames(const fs::path& path, const Workload& workload, int64_t first, int64_t frames,
                     int threads) {
  const hdf5::Lock lock;
  Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT), "cannot create it");
  Hdf5Node({H5Gopen2(file, "/", H5P_DEFAULT), "cannot open /"}).attribute("creator", synth_creator);
  Handle data = create_dataset(file, workload, frames);
  const int64_t batch = 4 * int64_t{threads};
  int64_t bytes = 0;
  for (int64_t start = 0; start < frames; start += batch) {
    std::vector<std::vector<uint8_t>> chunks(std::min(batch, frames - start));
    parallel_for(std::ssize(chunks), threads,
                 [&](int64_t i, int) { chunks[i] = workload.chunk(first + start + i); });
    hsize_t offset[] = {hsize_t(start), 0, 0};
    for (const std::vector<uint8_t>& chunk : chunks) {
      check(H5Dwrite_chunk(data, H5P_DEFAULT, 0, offset, chunk.size(), chunk.data()),
            fmt::format("frame {}", offset[0]));
      bytes += std::ssize(chunk);
      ++offset[0];
    }
  }
  check(H5Dclose(data.release()), "cannot finish /data");
  check(H5Fclose(file.release()), "cannot finish it");
  return bytes;
}

// A file appears under its name only when it is complete.
void write_stack(const fs::path& path, const std::function<void(const fs::path&)>& write) try {
  const OutputLock lock(path);
  File file = File::draft(path, Permissions::of(path));
  write(file.location());
  file.sync();
  file.close();
  file.publish(true);
} catch (const hdf5::Error& error) {
  throw RunError(fmt::format("cannot write {}: {}", path.string(), error.what()));
}

SyntheticStack name_files(const SynthOptions& options) {
  if (options.frames < 1 || options.frames > most_frames) {
    throw InputError(fmt::format("--frames must be from 1 to {}", most_frames));
  }
  if (options.files < 1 || options.files > most_files) {
    throw InputError(fmt::format("--files must be from 1 to {}", most_files));
  }
  SyntheticStack stack;
  stack.poni = options.folder / (options.workload + ".poni");
  for (int64_t number = 1; number <= options.files; ++number) {
    const std::string suffix = options.files == 1 ? "" : fmt::format("_{:06}", number);
    stack.files.push_back(options.folder / fmt::format("{}{}.h5", options.workload, suffix));
  }
  return stack;
}

bool is_synthetic(const fs::path& path) try {
  const hdf5::Lock lock;
  const Handle file = hdf5::open_read_only(path);
  H5G_info_t root = {};
  check(H5Gget_info(file, &root), "cannot list it");
  return root.nlinks == 1 && hdf5::string_attribute(file, "creator") == synth_creator;
} catch (const hdf5::Error&) {
  return false;
}

bool holds_text(const fs::path& path, const std::string& text) {
  std::string found(text.size(), '\0');
  return fs::file_size(path) == text.size() &&
         std::ifstream(path).read(found.data(), std::ssize(found)) && found == text;
}

void check_replaceable(const fs::path& path, bool overwrite, const std::function<bool()>& is_own) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return;
  if (!overwrite) {
    throw InputError(fmt::format("{} exists; add --overwrite to replace it", path.string()));
  }
  if (!fs::is_regular_file(path) || !(fs::is_empty(path) || is_own())) {
    refuse_to_replace(path, "it is not as `ringsum synth` writes it");
  }
}

}  // namespace

SyntheticStack write_synthetic_stack(const SynthOptions& options) {
  SyntheticStack stack = name_files(options);
  const Workload workload = make_workload(options.workload, options.seed);
  const std::string poni = format_poni(workload.geometry);
  for (const fs::path& file : stack.files) {
    check_replaceable(file, options.overwrite, [&] { return is_synthetic(file); });
  }
  check_replaceable(stack.poni, options.overwrite, [&] { return holds_text(stack.poni, poni); });
  std::error_code error;
  fs::create_directories(options.folder, error);
  if (error) {
    throw InputError(
        fmt::format("cannot make the folder {}: {}", options.folder.string(), error.message()));
  }

  const int threads = options.threads > 0 ? options.threads : allowed_cores();
  int64_t first = 0;
  for (const fs::path& file : stack.files) {
    write_stack(file, [&](const fs::path& path) {
      stack.chunk_bytes += write_frames(path, workload, first, options.frames, threads);
    });
    first += options.frames;
  }
  const OutputLock lock(stack.poni);
  write_whole(stack.poni, poni);
  sync_folder_of(stack.poni);
  return stack;
}

}  // namespace ringsum
