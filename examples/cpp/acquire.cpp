// Integrates bitshuffle-LZ4 chunks from memory, as an acquisition system would. Here they come
// from files. Usage: acquire PONI ROWS COLUMNS CHUNK...
#include <cstdio>
#include <fstream>
#include <iterator>
#include <ringsum/integrator.hpp>

int main(int argc, char** argv) try {
  if (argc < 5) throw ringsum::InputError("usage: acquire PONI ROWS COLUMNS CHUNK...");
  const ringsum::Shape shape{std::stol(argv[2]), std::stol(argv[3])};

  ringsum::Options options;
  options.poni = argv[1];
  options.bins = 8;
  const ringsum::Integrator integrator(options);
  integrator.prepare(shape);  // before the first frame arrives

  std::vector<std::string> chunks;
  for (int word = 4; word < argc; ++word) {
    std::ifstream file(argv[word], std::ios::binary);
    chunks.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }

  const auto get = [&](int64_t index) {
    return ringsum::Frame{std::as_bytes(std::span(chunks[index])), ringsum::PixelType::uint32,
                          ringsum::Codec::bitshuffle_lz4};
  };
  const ringsum::Result result = integrator.integrate({shape, std::ssize(chunks), get});

  for (int64_t row = 0; row < result.intensity.rows; ++row) {
    for (const float value : result.intensity[row]) std::printf("%.9g ", value);
    std::printf("\n");
  }
  for (const ringsum::Failure& failure : result.summary.failures) {
    std::fprintf(stderr, "frame %ld: %s\n", failure.first_number, failure.cause.c_str());
  }
  return result.summary.frames_failed > 0 ? 3 : 0;
} catch (const ringsum::InputError& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
