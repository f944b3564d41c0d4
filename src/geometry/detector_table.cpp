// Every detector that pyFAI names. tests/test_detectors.py holds this table to pyFAI's.
#include <numbers>

#include "geometry/detector_model.hpp"

namespace ringsum {
namespace {

constexpr DetectorFamily dectris(double pixel, Shape module, Shape gap, int seam_columns = 0) {
  return {.pixel1 = pixel,
          .gaps = GapPattern::between_modules,
          .module = module,
          .gap = gap,
          .seam_columns = seam_columns,
          .flags_invalid_pixels = true};
}

constexpr DetectorFamily jungfrau(GapPattern gaps, Shape module) {
  return {.pixel1 = 75e-6,
          .gaps = gaps,
          .module = module,
          .grid = PixelPattern::wide_borders,
          .border_width = 2};
}

constexpr DetectorFamily imxpad(Shape module, PixelPattern grid = PixelPattern::wide_borders,
                                double strip_spacing = 0) {
  return {.pixel1 = 130e-6,
          .gaps = GapPattern::module_rims,
          .module = module,
          .grid = grid,
          .border_width = 2.5,
          .strip_spacing = strip_spacing,
          .ignores_orientation = true};
}

constexpr DetectorFamily rayonix(std::array<double, 10> pixel, GapPattern gaps = GapPattern::none) {
  return {.pixel1 = pixel[0], .gaps = gaps, .binned_pixel = pixel};
}

constexpr auto eiger = dectris(75e-6, {514, 1030}, {37, 10});
constexpr auto eiger2 = dectris(75e-6, {512, 1028}, {38, 12});
constexpr auto eiger2_cdte = dectris(75e-6, {512, 1028}, {38, 12}, 2);
constexpr auto pilatus = dectris(172e-6, {195, 487}, {17, 7});
constexpr auto pilatus_cdte = dectris(172e-6, {195, 487}, {17, 7}, 3);
constexpr auto pilatus4 = dectris(150e-6, {255, 513}, {20, 7});
constexpr auto pilatus4_cdte = dectris(150e-6, {255, 513}, {20, 7}, 1);
constexpr auto jungfrau_assembled = dectris(75e-6, {514, 1030}, {36, 8});
constexpr auto xpad_flat = imxpad({120, 80}, PixelPattern::spaced_strips, 3.57e-3);
constexpr DetectorFamily medipix{
    .pixel1 = 55e-6, .gaps = GapPattern::between_modules, .module = {256, 256}, .gap = {4, 4}};
constexpr DetectorFamily pixirad{.pixel1 = 30e-6 * std::numbers::sqrt3,
                                 .pixel2 = 60e-6,
                                 .grid = PixelPattern::hexagonal,
                                 .free_pixel_size = true};
constexpr DetectorFamily frelon{
    .pixel1 = 50e-6, .gaps = GapPattern::outside_spline, .free_pixel_size = true};
constexpr DetectorFamily mar345{
    .pixel1 = 100e-6, .gaps = GapPattern::outside_disc, .scans_a_plate = true};
constexpr DetectorFamily curved{.grid = PixelPattern::curved};
constexpr auto rayonix_133 = rayonix({32e-6}, GapPattern::outside_disc);
constexpr auto rayonix_sx165 =
    rayonix({39.5e-6, 79e-6, 118.616e-6, 158e-6, 0, 0, 0, 316e-6}, GapPattern::outside_disc);
constexpr auto rayonix_sx200 = rayonix({48e-6});
constexpr auto rayonix_lx170 = rayonix({44.2708e-6, 88.5417e-6, 132.8125e-6, 177.0833e-6,
                                        221.3542e-6, 265.625e-6, 0, 354.1667e-6, 0, 442.7083e-6});
constexpr auto rayonix_mx225 =
    rayonix({36.621e-6, 73.242e-6, 109.971e-6, 146.484e-6, 0, 0, 0, 292.969e-6});
constexpr auto rayonix_mx225hs = rayonix({39.0625e-6});
constexpr auto rayonix_sx30hs = rayonix({15.625e-6});
constexpr auto rayonix_mx325 =
    rayonix({39.673e-6, 79.346e-6, 119.135e-6, 158.691e-6, 0, 0, 0, 317.383e-6});

constexpr DetectorModel models[] = {
    {"ADSC_Q315", {6144, 6144}, {51e-6}, "Quantum 315"},
    {"ADSC_Q210", {4096, 4096}, {51e-6}, "Quantum 210"},
    {"ADSC_Q270", {4168, 4168}, {51e-6}, "Quantum 270"},
    {"ADSC_Q4", {2304, 2304}, {51e-6}, "Quantum 4"},
    {"HF_130K", {256, 512}, {150e-6}},
    {"HF_262k", {512, 512}, {150e-6}},
    {"HF_1M", {1024, 1024}, {150e-6}},
    {"HF_2M", {1536, 1536}, {150e-6}, "HF-2.4M"},
    {"HF_4M", {2048, 2048}, {150e-6}},
    {"HF_9M", {3072, 3072}, {150e-6}, "HF-9.4M"},
    {"Eiger500k", {514, 1030}, eiger},
    {"Eiger1M", {1065, 1030}, eiger},
    {"Eiger4M", {2167, 2070}, eiger},
    {"Eiger9M", {3269, 3110}, eiger},
    {"Eiger16M", {4371, 4150}, eiger},
    {"Eiger2_250k", {512, 512}, eiger2},
    {"Eiger2_500k", {512, 1028}, eiger2},
    {"Eiger2_1M", {1062, 1028}, eiger2},
    {"Eiger2_1MW", {512, 2068}, eiger2},
    {"Eiger2_2MW", {512, 4148}, eiger2},
    {"Eiger2_4M", {2162, 2068}, eiger2},
    {"Eiger2_9M", {3262, 3108}, eiger2},
    {"Eiger2_16M", {4362, 4148}, eiger2},
    {"Eiger2CdTe_500k", {512, 1028}, eiger2_cdte},
    {"Eiger2CdTe_1M", {1062, 1028}, eiger2_cdte},
    {"Eiger2CdTe_1MW", {512, 2068}, eiger2_cdte},
    {"Eiger2CdTe_2MW", {512, 4148}, eiger2_cdte},
    {"Eiger2CdTe_4M", {2162, 2068}, eiger2_cdte},
    {"Eiger2CdTe_9M", {3262, 3108}, eiger2_cdte},
    {"Eiger2CdTe_16M", {4362, 4148}, eiger2_cdte},
    {"Mythen", {1, 1280}, {8e-3, 50e-6}, "Mythen 1280"},
    {"Pilatus100k", {195, 487}, pilatus},
    {"Pilatus200k", {407, 487}, pilatus},
    {"Pilatus300k", {619, 487}, pilatus},
    {"Pilatus300kw", {195, 1475}, pilatus},
    {"Pilatus900k", {619, 1475}, pilatus},
    {"Pilatus1M", {1043, 981}, pilatus},
    {"Pilatus2M", {1679, 1475}, pilatus},
    {"Pilatus6M", {2527, 2463}, pilatus},
    {"PilatusCdTe300k", {619, 487}, pilatus_cdte, "Pilatus300kCdTe"},
    {"PilatusCdTe300kw", {195, 1475}, pilatus_cdte, "Pilatus300kwCdTe"},
    {"PilatusCdTe900kw", {195, 4439}, pilatus_cdte, "Pilatus900kwCdTe"},
    {"PilatusCdTe1M", {1043, 981}, pilatus_cdte, "Pilatus1MCdTe"},
    {"PilatusCdTe2M", {1679, 1475}, pilatus_cdte, "Pilatus2MCdTe"},
    {"Pilatus4_1M", {1080, 1033}, pilatus4},
    {"Pilatus4_2M", {1630, 1553}, pilatus4},
    {"Pilatus4_4M", {2180, 2073}, pilatus4},
    {"Pilatus4_260k", {530, 513}, pilatus4},
    {"Pilatus4_260kw", {255, 1033}, pilatus4},
    {"Pilatus4_CdTe_1M", {1080, 1033}, pilatus4_cdte, "Pilatus4 1M CdTe"},
    {"Pilatus4_CdTe_2M", {1630, 1553}, pilatus4_cdte, "Pilatus4 2M CdTe"},
    {"Pilatus4_CdTe_4M", {2180, 2073}, pilatus4_cdte, "Pilatus4 4M CdTe"},
    {"Pilatus4_CdTe_260k", {530, 513}, pilatus4_cdte, "Pilatus4 260k CdTe"},
    {"Pilatus4_CdTe_260kw", {255, 1033}, pilatus4_cdte, "Pilatus4 260kw CdTe"},
    {"FReLoN", {2048, 2048}, frelon},
    {"Maxipix", {256, 256}, medipix, "Maxipix1x1"},
    {"Maxipix2x2", {516, 516}, medipix},
    {"Maxipix5x1", {256, 1296}, medipix},
    {"Pixirad1", {476, 512}, pixirad},
    {"Pixirad2", {476, 1024}, pixirad},
    {"Pixirad4", {476, 2048}, pixirad},
    {"Pixirad8", {476, 4096}, pixirad},
    {"ImXPadS10", {120, 80}, imxpad({120, 80})},
    {"ImXPadS70", {120, 560}, imxpad({120, 80})},
    {"ImXPadS70V", {560, 120}, imxpad({80, 120})},
    {"ImXPadS140", {240, 560}, imxpad({120, 80})},
    {"Xpad_flat", {960, 560}, xpad_flat, "Xpad S540 flat|d5"},
    {"Cirpad", {11200, 120}, curved, "XCirpad"},
    {"Aarhus", {1000, 16000}, curved},
    {"Rapid", {2560, 4700}, curved, "RapidII"},
    {"Fairchild", {4096, 4096}, {15e-6}, "Condor|Fairchild Condor 486:90"},
    {"Titan", {2048, 2048}, {60e-6}, "Titan 2k x 2k|OXD Titan|Agilent Titan"},
    {"Dexela2923", {3888, 3072}, {75e-6}},
    {"Basler", {966, 1296}, {3.75e-6}, "aca1300"},
    {"Perkin", {4096, 4096}, {100e-6}, "Perkin detector|Perkin Elmer", 2},
    {"Pixium", {1910, 2480}, {154e-6}, "Pixium 4700|Pixium 4700 detector|Thales Electronics", 2},
    {"Apex2", {1024, 1024}, {120e-6}, "ApexII|Bruker"},
    {"RaspberryPi5M", {1944, 2592}, {1.4e-6}, "Picam v1"},
    {"RaspberryPi8M", {2464, 3280}, {1.12e-6}, "Picam v2"},
    {"RaspberryPi12M", {3040, 4056}, {1.55e-6}, "Picam HQ"},
    {"Jungfrau", {512, 1024}, jungfrau(GapPattern::none, {256, 256}), "Jungfrau 500k"},
    {"Jungfrau4M", {2164, 2068}, jungfrau_assembled},
    {"Jungfrau1M", {1064, 1030}, jungfrau_assembled},
    {"Jungfrau8M", {3333, 3212}, jungfrau(GapPattern::jungfrau_8m, {256, 256})},
    {"Jungfrau_16M_cor", {16448, 1030}, jungfrau(GapPattern::jungfrau_16m, {514, 1030})},
    {"Rayonix133", {4096, 4096}, rayonix_133, "MAR133", 2},
    {"RayonixSx165", {4096, 4096}, rayonix_sx165, "MAR165"},
    {"RayonixSx200", {4096, 4096}, rayonix_sx200},
    {"RayonixLx170", {1920, 3840}, rayonix_lx170, "RayonixLX170HS"},
    {"RayonixMx170", {3840, 3840}, rayonix_lx170, "Rayonix MX170 HS"},
    {"RayonixLx255", {1920, 5760}, rayonix_lx170, "Rayonix LX 255HS|RayonixLX225HS"},
    {"RayonixMx225", {6144, 6144}, rayonix_mx225, "MAR225", 2},
    {"RayonixMx225hs", {5760, 5760}, rayonix_mx225hs, "", 2},
    {"RayonixMx300", {8192, 8192}, rayonix_mx225, "MAR300", 2},
    {"RayonixMx300hs", {7680, 7680}, rayonix_mx225hs, "", 2},
    {"RayonixMx340hs", {7680, 7680}, rayonix_lx170, "", 2},
    {"RayonixSx30hs", {1920, 1920}, rayonix_sx30hs},
    {"RayonixSx85hs", {1920, 1920}, rayonix_lx170},
    {"RayonixMx425hs", {9600, 9600}, rayonix_lx170},
    {"RayonixMx325", {8192, 8192}, rayonix_mx325, "", 2},
    {"Mar345", {3450, 3450}, mar345, "Mar3450"},
    {"Mar555", {3072, 2560}, {139e-6}},
    {"Lambda60k", {256, 256}, medipix},
    {"Lambda250k", {516, 516}, medipix},
    {"Lambda750k", {516, 1556}, medipix},
    {"Lambda2M", {1556, 1556}, medipix},
    {"Lambda7M5", {2596, 2596}, medipix, "Lambda 7.5M"},
    {"Lambda10M", {2596, 4676}, medipix},
    {"Lambda9M", {3868, 3227}, {55e-6}},
    {"Eiger", {}, eiger},
    {"Eiger2", {}, eiger2},
    {"Eiger2CdTe", {}, eiger2_cdte},
    {"Pilatus", {}, pilatus},
    {"PilatusCdTe", {}, pilatus_cdte},
    {"Pilatus4", {}, pilatus4},
    {"Pilatus4_CdTe", {}, pilatus4_cdte},
};

}  // namespace

std::span<const DetectorModel> detector_models() { return models; }

}  // namespace ringsum
