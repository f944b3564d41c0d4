#include "synth/synth.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "common/cores.hpp"
#include "common/error.hpp"
#include "common/hdf5.hpp"
#include "common/parallel.hpp"
#include "geometry/poni.hpp"
#include "synth/workload.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using hdf5::check;
using hdf5::Handle;

constexpr int64_t most_files = 999999;  // their numbers have six digits
constexpr int64_t most_frames = int64_t{1} << 30;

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

void write_text(const fs::path& path, const std::string& text) {
  std::ofstream file(path);
  file << text;
  file.close();
  if (!file) throw std::system_error(errno, std::generic_category());
}

// A file appears under its name only when it is complete.
void write_whole(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  const fs::path partial =
      path.parent_path() / fmt::format(".{}.partial", path.filename().string());
  try {
    write(partial);
    fs::rename(partial, path);
  } catch (const std::runtime_error& error) {
    std::error_code ignored;
    fs::remove(partial, ignored);
    throw RunError(fmt::format("cannot write {}: {}", path.string(), error.what()));
  }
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

void require_absent(const fs::path& path) {
  std::error_code ignored;
  if (fs::exists(fs::symlink_status(path, ignored))) {
    throw InputError(fmt::format("{} exists; add --overwrite to replace it", path.string()));
  }
}

}  // namespace

SyntheticStack write_synthetic_stack(const SynthOptions& options) {
  SyntheticStack stack = name_files(options);
  if (!options.overwrite) {
    std::for_each(stack.files.begin(), stack.files.end(), require_absent);
    require_absent(stack.poni);
  }
  const Workload workload = make_workload(options.workload, options.seed);
  std::error_code error;
  fs::create_directories(options.folder, error);
  if (error) {
    throw InputError(
        fmt::format("cannot make the folder {}: {}", options.folder.string(), error.message()));
  }

  const int threads = options.threads > 0 ? options.threads : allowed_cores();
  int64_t first = 0;
  for (const fs::path& file : stack.files) {
    write_whole(file, [&](const fs::path& path) {
      stack.chunk_bytes += write_frames(path, workload, first, options.frames, threads);
    });
    first += options.frames;
  }
  write_whole(stack.poni,
              [&](const fs::path& path) { write_text(path, format_poni(workload.geometry)); });
  return stack;
}

}  // namespace ringsum
