#include "options/config.hpp"

#include <gtest/gtest.h>

#include <fstream>

#include "geometry/geometry.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

const std::string placement =
    R"("dist": 0.1, "poni1": 0.02, "poni2": 0.03, "rot1": 0.1, "rot2": 0, "rot3": 0, "wavelength": 1e-10)";

class Config : public testing::Test {
 protected:
  Config() {
    std::string name = testing::TempDir() + "ringsum-config-XXXXXX";
    folder_ = mkdtemp(name.data());
  }
  ~Config() override { fs::remove_all(folder_); }

  Options read(const std::string& members, const std::set<std::string>& given = {},
               Options options = {}) {
    apply_config_text(
        "{" + members + "}", folder_ / "a.json", options,
        [this](const std::string& notice) { notices_ += notice; }, given);
    return options;
  }

  std::string refusal(const std::string& members, const std::set<std::string>& given = {}) {
    try {
      read(members, given);
    } catch (const InputError& error) {
      return error.what();
    }
    return "";
  }

  std::string write(const std::string& name, const std::string& text = "") {
    std::ofstream(folder_ / name) << text;
    return folder_ / name;
  }

  fs::path folder_;
  std::string notices_;
};

TEST_F(Config, DefaultsAreTheWorkers) {
  const Options options = read(R"("version": 5, "poni": {"dist": null}, "unit": null)");
  EXPECT_EQ(options.unit, "2th_deg");
  EXPECT_EQ(options.split, Split::full);
  EXPECT_FALSE(options.geometry);
  EXPECT_EQ(read("").split, Split::bbox);
  EXPECT_EQ(notices_, "");
}

TEST_F(Config, EachFormOfGeometry) {
  write("a.poni", "Detector: Pilatus100k\nDistance: 0.1\nPoni1: 0.02\nPoni2: 0.03\nRot1: 0.1");
  for (const std::string& members : std::vector<std::string>{
           placement + R"(, "detector": "pilatus100k", "pixel1": 1e-3, "splineFile": "")",
           placement + R"(, "version": 2, "detector": "Pilatus100k", "detector_config": {})",
           placement + R"(, "detector": "Pilatus100k", "poni": "/gone/b.poni")",
           R"("version": 4, "poni": {"detector": "Pilatus100k", )" + placement + "}",
           R"("poni": "a.poni", "detector": "detector", "dist": null)"}) {
    const Geometry geometry = *read(members).geometry;
    EXPECT_EQ(geometry.detector.name, "Pilatus100k") << members;
    EXPECT_EQ(geometry.detector.pixel1, 172e-6) << members;
    EXPECT_EQ(geometry.distance, 0.1) << members;
    EXPECT_EQ(geometry.rot1, 0.1) << members;
  }
  EXPECT_EQ(read(R"("poni": "a.poni", "dist": 0.5)").geometry->distance, 0.5);
  EXPECT_EQ(read(placement + R"(, "pixel1": 1e-4, "pixel2": 2e-4)").geometry->detector.pixel2,
            2e-4);
}

TEST_F(Config, SwitchesCancelTheirValues) {
  const Options options = read(R"(
      "do_mask": false, "mask_file": "gone", "do_dark": false, "dark_current": "gone",
      "do_flat": false, "flat_field": "gone", "do_dummy": false, "val_dummy": -1,
      "do_polarization": false, "polarization_factor": 0.9, "do_solid_angle": false,
      "do_radial_range": false, "radial_range_min": 1, "radial_range_max": 2,
      "do_azimuthal_range": false, "azimuth_range": [0, 90], "do_2D": false, "nbpt_azim": 36)");
  EXPECT_TRUE(options.masks.empty() && options.darks.empty() && options.flats.empty());
  EXPECT_FALSE(options.dummy || options.polarization || options.solid_angle);
  EXPECT_FALSE(options.radial_range || options.azimuth_range);
  EXPECT_EQ(options.azimuthal_bins, 0);
}

TEST_F(Config, Ranges) {
  EXPECT_EQ(read(R"("radial_range": [9, 2])").radial_range->low, 2);
  EXPECT_FALSE(read(R"("radial_range": [-Infinity, Infinity])").radial_range);
  EXPECT_EQ(read(R"("azimuth_range": [170, -170])").azimuth_range->high, 190);
  const std::string from_zero = R"("chi_discontinuity_at_0": true, "nbpt_azim": 8)";
  EXPECT_EQ(read(from_zero).azimuth_range->high, 360);
  EXPECT_EQ(read(from_zero + R"(, "azimuth_range": [-90, -10])").azimuth_range->low, 270);
}

TEST_F(Config, MethodsOldAndNew) {
  const std::pair<std::string, Split> methods[] = {
      {R"("csr")", Split::bbox},
      {R"("csr_ocl_0,1")", Split::bbox},
      {R"("splitBBox")", Split::bbox},
      {R"("nosplit_csr")", Split::none},
      {R"("numpy")", Split::none},
      {R"("splitpixel")", Split::full},
      {R"(["no", "csr", "opencl"])", Split::none},
      {R"([1, "full", "lut", "cython", null])", Split::full}};
  for (const auto& [method, split] : methods) {
    EXPECT_EQ(read(R"("method": )" + method).split, split) << method;
  }
}

TEST_F(Config, CorrectionsAndStatistics) {
  const std::vector<std::string> files{write("a.edf"), write("b.h5") + "::/dark"};
  const Options options = read(R"(
      "dark_current": "a.edf, b.h5::/dark", "flat_field": ["a.edf", "b.h5::/dark"],
      "polarization_description": [0.9, 1.5707963267948966], "val_dummy": -1, "delta_dummy": 0.5,
      "monitor_name": "i0", "normalization_factor": 2, "nbpt_rad": "250",
      "integrator_method": "sigma_clip_ng",
      "extra_options": {"thres": 3, "max_iter": 2, "error_model": "hybrid"})");
  EXPECT_EQ(options.darks, files);
  EXPECT_EQ(options.flats, files);
  EXPECT_EQ(options.polarization, 0.9);
  EXPECT_DOUBLE_EQ(options.polarization_offset, 90);
  EXPECT_EQ(options.dummy, -1);
  EXPECT_EQ(options.dummy_tolerance, 0.5);
  EXPECT_EQ(options.monitor, "i0");
  EXPECT_EQ(options.normalization, 2);
  EXPECT_EQ(options.bins, 250);
  EXPECT_EQ(options.sigma_clip, 3);
  EXPECT_EQ(options.clip_iterations, 2);
  EXPECT_EQ(options.errors, ErrorModel::hybrid);
  EXPECT_EQ(read(R"("do_poisson": true)").errors, ErrorModel::poisson);
  EXPECT_EQ(read(R"("integrator_method": "medfilt1d_ng")").percentile->high, 50);
}

TEST_F(Config, FlagsOverrideEvenWhatWouldBeRefused) {
  Options flags;
  flags.bins = 7;
  flags.masks = {"mine"};
  const Options options =
      read(R"("nbpt_rad": 9, "mask_file": "gone", "poni": "gone", "method": ["pseudo"])",
           {"bins", "mask", "poni", "split"}, flags);
  EXPECT_EQ(options.bins, 7);
  EXPECT_EQ(options.masks, flags.masks);
  EXPECT_NE(refusal(R"("radial_range": [1, 2])", {"unit"}).find("--radial-range"),
            std::string::npos);
}

TEST_F(Config, WhatCannotBeHonouredIsRefusedByName) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("npt_radial": 100)", "npt_radial"},
      {R"("version": 6)", "version"},
      {R"("application": "calib2")", "application"},
      {R"("integrator_class": "FiberIntegrator")", "FiberIntegrator"},
      {R"("integrator_method": "integrate_radial")", "integrate_radial"},
      {R"("extra_options": {"thres": 3})", "thres"},
      {R"("method": ["pseudo", "histogram", "cython"])", "pseudo"},
      {R"("unit": "qip_nm^-1")", "qip_nm^-1"},
      {R"("unit": ["q_nm^-1", "chi_rad"])", "chi_rad"},
      {R"("error_model": "variance")", "--variance"},
      {R"("error_model": "gauss")", "gauss"},
      {R"("mask_file": "gone.edf")", "gone.edf"},
      {R"("radial_range": [1, null])", "radial_range"},
      {R"("nbpt_rad": 10.5)", "nbpt_rad"},
      {R"("polarization_factor": 99)", "polarization_factor"},
      {R"("do_mask": "perhaps")", "do_mask"},
      {R"("ai": {"nbpt_rad": 1})", "diffmap"},
      {R"("poni": {"detector": "Eiger4M"})", "Distance"},
      {R"("poni": {"detector": "Eiger4M", "tilt": 1, )" + placement + "}", "tilt"},
      {R"("nbpt_rad": 1,)", "not valid JSON"}};
  for (const auto& [members, name] : cases) {
    EXPECT_NE(refusal(members).find(name), std::string::npos) << members;
  }
}

}  // namespace
}  // namespace ringsum
