// To add an option, give Options a field and this table a line, and use the field. Outputs record
// options in the table's order, so those that are here keep theirs.
#include "common/limits.hpp"
#include "options/declare.hpp"

namespace ringsum {
namespace declare {
namespace {

using enum Scope;
using O = Options;

constexpr Option main_options[] = {
    option<&O::output>(
        "--output FILE", output,
        "NeXus (.h5, .nxs), or text (.xy, .xye, .fxye, .chi, .qye, .esg, .dat, .csv)")
        .alias("-o")
        .see("output.md"),
    option<&O::poni>("--poni FILE", plan,
                     "The geometry: a PONI file, a CrystFEL .geom or a goniometer's JSON")
        .by_default("the input's own, with a notice")
        .see("geometry.md")
        .keyword(Keyword::none)
        .as_setting(),
    option<&O::config>("--config FILE", plan, "A pyFAI-integrate JSON; flags override it")
        .see("config.md")
        .as_setting(),
};

constexpr Option geometry_options[] = {
    option<&O::flip_rows>("--flip-rows", plan,
                          "The geometry and --mask are upside down, as in Dioptas before 0.7; "
                          "darks, flats and the input's own mask are not")
        .always_recorded(),
    option<&O::fit2d>("--fit2d D X Y T P", plan,
                      "The geometry as Fit2D's distance (mm), beam centre (pixels), tilt and tilt "
                      "plane (degrees)")
        .see("geometry.md")
        .must({[](Numbers n) { return n[0] > 0 && all_finite(n); },
               "takes five finite numbers, the distance above 0"})
        .excludes("poni")
        .as_setting(),
    option<&O::detector>("--detector NAME", plan, "For --fit2d: a model, as in a PONI file")
        .needs("fit2d")
        .as_setting(),
    option<&O::pixel_size>("--pixel-size M", plan, "For --fit2d, in metres")
        .must(be_positive)
        .needs("fit2d")
        .as_setting(),
    option<&O::wavelength>("--wavelength M|SOURCE", plan, "In metres")
        .by_default("the geometry's")
        .must(be_positive)
        .keyword(Keyword::call),
    option<&O::motors>("--motor NAME=SOURCE", plan, "Feed a goniometer's motor")
        .used(Uses::named)
        .by_default("the input's motor of that name")
        .must(be_finite)
        .keyword(Keyword::call),
    option<&O::incident_angle>("--incident-angle DEG|SOURCE", plan, "For fibre units")
        .by_default("0")
        .must(be_finite)
        .keyword(Keyword::call),
    option<&O::tilt_angle>("--tilt-angle DEG|SOURCE", plan, "For fibre units: about the beam")
        .by_default("0")
        .must(be_finite)
        .keyword(Keyword::call),
    option<&O::sample_orientation>(
        "--sample-orientation N", plan,
        "For fibre units, 1 to 8; an image that is upright with row 0 on top needs 4")
        .must({[](Numbers n) { return n[0] >= 1 && n[0] <= 8; }, "must lie between 1 and 8"}),
};

constexpr Option frame_options[] = {
    option<&O::recursive>("--recursive", job, "Search subfolders too"),
    option<&O::camera>("--camera NAME", job,
                       "Take this camera's images, and skip scans that have none"),
    computed("--scans LIST", job, "Scans' numbers and inclusive ranges, such as 2-40,45", 1,
             forms::get_scans, forms::put_scans)
        .takes<Word::whole_or_text>()
        .used(Uses::listed)
        .by_default("all"),
    option<&O::channel>("--channel C", job, "Of frames that have several thresholds")
        .takes<Word::whole_or_text>()
        .by_default("the file's own choice")
        .always_recorded(),
    option<&O::frames>("--frames A:B[:STEP]", job,
                       "A Python slice of the whole series: 5:6 is one frame, -10: the last ten")
        .by_default("all")
        .always_recorded(),
    computed("--sum GROUP", job,
             "Add up frames into rows: each N, each scan, all, or by NAME:STEP, those with equal "
             "floor(NAME / STEP)",
             2, forms::get_sum, forms::put_sum)
        .takes<Word::whole_or_text>()
        .see("rows.md#sums")
        .must(be_1_or_more)
        .always_recorded(),
    option<&O::merge>(
        "--merge GROUP", job,
        "Make each row the weighted mean of frames whose geometries differ; GROUP is as for --sum")
        .must(be_1_or_more)
        .excludes("sum"),
    option<&O::merge_with>("--merge-with INPUT FILE", job,
                           "Merge in another detector's frames, with its PONI file or pyFAI JSON"),
    option<&O::skip_flagged>(
        "--skip-flagged", job,
        "Leave flagged frames out of their row, which is NaN only if none is left"),
    computed("--map SLOW FAST", job,
             "Also show the rows as a map: of two sizes, by two motors, or by scan and point", 2,
             forms::get_map, forms::put_map)
        .takes<Word::whole_or_text, Word::whole_or_text>()
        .see("rows.md#maps")
        .must(be_1_or_more)
        .always_recorded(),
    option<&O::snake>("--snake", job, "Every second line of the map runs backwards")
        .needs("map")
        .always_recorded(),
    option<&O::trust>("--trust LIST", plan,
                      "Take as meant what looks like a slip: order, numbering, scans, geometry, "
                      "mask, pixels")
        .used(Uses::listed)
        .see("usage.md#refusals-that-can-be-overruled"),
};

constexpr Option bin_options[] = {
    option<&O::unit>("--unit U", plan,
                     "q_nm^-1, q_A^-1, 2th_deg, r_mm, chi_deg, qip_A^-1, or another of pyFAI's")
        .by_default("q_nm^-1, or what a text format's readers assume")
        .see("output.md#text")
        .always_recorded(),
    option<&O::bins>("--bins N", plan, "Radial bins").must(be_1_or_more).always_recorded(),
    option<&O::log_bins>("--log-bins", plan, "Make them even in the logarithm")
        .see("axes.md#uneven-bins")
        .excludes("bin-edges"),
    computed("--bin-edges FILE", plan, "Their edges, rising, in the radial unit", 2,
             forms::get_bin_edges, forms::put_bin_edges)
        .takes<Word::numbers>()
        .excludes("radial-range"),
    option<&O::azimuthal_bins>("--azimuthal-bins N", plan, "Make cakes of N sectors")
        .must({[](Numbers n) { return n[0] >= 0; }, "must not be negative"})
        .always_recorded(),
    option<&O::with_1d>("--with-1d", plan, "Keep the 1D pattern beside the cake").always_recorded(),
    choice<&O::split, split_names>("--split none|bbox|full", plan, "Pixel splitting")
        .always_recorded(),
    option<&O::radial_range>("--radial-range LO HI", plan, "In the radial unit")
        .by_default("all")
        .always_recorded(),
    option<&O::azimuth_range>("--azimuth-range LO HI", plan, "In degrees; wraps, so 170 190 works")
        .by_default("all")
        .must(be_an_arc)
        .always_recorded(),
    option<&O::centre_sectors>("--centre-sectors", plan,
                               "Centre a sector on 0 degrees, and on 90 if 4 divides their number")
        .alias("--center-sectors")
        .needs("azimuthal-bins")
        .always_recorded(),
    option<&O::second_unit>("--second-unit U", plan, "A second axis in place of the azimuth")
        .see("axes.md#a-second-axis"),
    option<&O::second_bins>("--second-bins N", plan, "Bins along it")
        .by_default("none, for a 1D cut")
        .must(be_1_or_more)
        .needs("second-unit"),
    option<&O::second_range>("--second-range LO HI", plan,
                             "In that unit; with no bins, the band of a 1D cut")
        .by_default("all")
        .needs("second-unit"),
};

constexpr Option reduction_options[] = {
    option<&O::sectors>("--sector LO HI", plan,
                        "A pattern for each of these ranges of azimuth, in degrees")
        .see("axes.md#sectors-and-regions")
        .must(be_an_arc)
        .excludes("azimuth-range"),
    option<&O::regions>("--regions FILE", plan,
                        "A pattern for each label, from 1 up, of an integer image")
        .takes<Word::image>()
        .by_content(),
    option<&O::rois>("--roi NAME LO HI", plan, "Also one radial bin, under that name")
        .see("axes.md#further-results"),
    option<&O::also>("--also NAME=FILE", plan,
                     "Also the bins, mask and statistics of a pyFAI JSON, under that name")
        .used(Uses::named),
};

constexpr Option correction_options[] = {
    option<&O::masks>("--mask FILE", plan,
                      "Exclude its non-zero pixels, besides the gaps and the input's own mask")
        .takes<Word::mask>()
        .see("geometry.md#masks")
        .by_content(),
    option<&O::flip_mask>("--flip-mask", plan, "--mask alone is upside down, as Dioptas saves it")
        .always_recorded(),
    option<&O::invert_mask>("--invert-mask", plan, "--mask marks the pixels to keep")
        .always_recorded(),
    option<&O::use_file_mask>("--no-file-mask", plan, "Ignore the input's own pixel mask")
        .always_recorded(),
    option<&O::detector_gaps>("--no-detector-gaps", plan,
                              "Do not mask the gaps between the detector's modules"),
    option<&O::darks>("--dark FILE", plan, "Subtract it; stacks and several are averaged")
        .takes<Word::image>()
        .by_default("the detector file's")
        .see("images.md#darks-and-flats")
        .by_content(),
    option<&O::flats>("--flat FILE", plan, "Divide by it; stacks and several are averaged")
        .takes<Word::image>()
        .by_default("the detector file's")
        .see("images.md#darks-and-flats")
        .by_content(),
    option<&O::absorption>("--absorption FILE", plan, "Divide by it")
        .takes<Word::image>()
        .by_content(),
    option<&O::solid_angle>("--no-solid-angle", plan, "Do not correct for solid angle")
        .always_recorded(),
    option<&O::per_steradian>("--per-steradian", plan,
                              "Divide by each pixel's absolute solid angle, as merging does")
        .excludes("no-solid-angle"),
    option<&O::polarization>("--polarization F", plan, "The factor, from -1 to 1")
        .by_default("no correction")
        .must({[](Numbers n) { return std::abs(n[0]) <= 1; }, "must lie between -1 and 1"})
        .always_recorded(),
    option<&O::polarization_offset>("--polarization-offset DEG", plan,
                                    "The angle of the polarization plane")
        .must(be_finite)
        .needs("polarization")
        .always_recorded(),
    option<&O::dummy>("--dummy V", plan,
                      "The value of invalid pixels, besides those that the input or detector marks")
        .by_default("the detector file's")
        .always_recorded(),
    option<&O::dummy_tolerance>("--dummy-tolerance D", plan,
                                "Values this near --dummy are invalid too")
        .must(not_be_negative)
        .needs("dummy")
        .always_recorded(),
    option<&O::valid_range>("--valid-range LO HI", plan, "Pixels outside it are invalid")
        .must(be_ordered),
    choice<&O::overloads, overloads_names>("--overloads flag|skip|keep", plan,
                                           "Leave them out and flag frames where they spoil a "
                                           "ring, only leave them out, or count them")
        .see("reduction.md#overloads")
        .always_recorded(),
    computed("--monitor SOURCE", job,
             "Divide each frame by a value from a counter, a dataset, file.h5::/path, or a .npy or "
             "text file; several multiply",
             3, forms::get_monitor, forms::put_monitor)
        .takes<Word::source>()
        .used(Uses::repeated)
        .see("rows.md#monitors")
        .always_recorded(),
    option<&O::monitor_range>("--monitor-range LO HI", job,
                              "Flag frames whose monitor lies outside it")
        .must(be_ordered)
        .needs("monitor"),
    option<&O::normalization>("--normalization F", job, "Divide by a constant")
        .must({[](Numbers n) { return all_finite(n) && n[0] != 0; }, "must be finite, and not 0"})
        .always_recorded(),
};

constexpr Option statistics_options[] = {
    choice<&O::errors, error_model_names>(
        "--errors none|poisson|azimuthal|hybrid|variance", plan,
        "The error model; hybrid clips by the azimuthal spread and reports Poisson errors")
        .always_recorded(),
    option<&O::variance>("--variance FILE", plan,
                         "Take errors from an image of each pixel's variance; implies that model")
        .takes<Word::image>()
        .by_content(),
    option<&O::sigma_clip>("--sigma-clip T", plan,
                           "Reject pixels over T standard deviations from their bin's mean")
        .must(not_be_negative)
        .excludes("percentile")
        .always_recorded(),
    option<&O::clip_iterations>("--clip-iterations N", plan, "Passes of --sigma-clip")
        .must(be_1_or_more)
        .needs("sigma-clip")
        .always_recorded(),
    option<&O::percentile>("--percentile LO HI", plan,
                           "Keep the pixels between these; 50 50 is the median")
        .must({[](Numbers n) { return 0 <= n[0] && n[0] <= n[1] && n[1] <= 100; },
               "takes two numbers from 0 to 100, the lower first"})
        .always_recorded(),
    option<&O::empty>("--empty V", plan, "The value of a bin with no valid pixel")
        .always_recorded(),
    option<&O::like_pyfai>("--like-pyfai", plan,
                           "pyFAI's errors, clipping, dummies and weights, faults included")
        .see("differences.md")
        .always_recorded(),
};

static_assert(limits::threads == 4096, "the rule for --threads quotes it");

constexpr Option running_options[] = {
    option<&O::devices>("--device LIST", devices,
                        "auto, or any of cpu, cuda, cuda:N, opencl, opencl:N")
        .used(Uses::listed)
        .by_default("auto")
        .see("usage.md#devices"),
    computed("--threads N", devices, "Threads to work with", 1, forms::get_threads,
             forms::put_threads)
        .takes<Word::whole>()
        .by_default("the cores allowed")
        .see("usage.md#cores-and-numa-nodes")
        .must({[](Numbers n) { return n[0] >= 1 && n[0] <= limits::threads; },
               "must lie between 1 and 4096"}),
    option<&O::kernel>(
        "--kernel NAME", devices,
        "avx512, avx2, portable or reference; implies the CPU unless --device is given")
        .by_default("the fastest"),
    choice<&O::compression, compression_names>(
        "--compression auto|none|bitshuffle-lz4", output,
        "Of cakes; auto compresses those over 256 MiB in all"),
    option<&O::parts>("--parts N", output,
                      "Write the cakes to N files beside the output, which is faster")
        .see("output.md#parts")
        .by_default("one file")
        .must({[](Numbers n) { return n[0] >= 1 && n[0] <= limits::parts; },
               "must lie between 1 and 256"})
        .needs("output"),
    option<&O::overwrite>("--overwrite", output, "Replace an earlier output of ringsum")
        .see("output.md#what-is-replaced")
        .needs("output"),
    option<&O::resume>("--resume", output, "Finish an output, and retry its flagged frames")
        .see("usage.md#stopping-and-resuming")
        .needs("output"),
    option<&O::update>("--update", output,
                       "Skip a complete output, finish an incomplete one, and replace a stale one")
        .needs("output"),
    option<&O::dry_run>("--dry-run", output,
                        "Say what would become of each output, and why, and write nothing")
        .needs("output"),
    option<&O::report>("--report FILE", output,
                       "Write counts, times, energy and failures as JSON; replaces only a report")
        .see("usage.md#the-report")
        .keyword(Keyword::none),
};

constexpr Section sections[] = {
    {"Main", main_options},
    {"Geometry", geometry_options},
    {"Frames and rows", frame_options},
    {"Bins", bin_options},
    {"Several reductions from one read", reduction_options},
    {"Corrections", correction_options},
    {"Errors and outliers", statistics_options},
    {"Running", running_options},
};

constexpr size_t fields_declared() {
  size_t count = 4;  // with no flag: inputs, geometry, masks_in_memory and images_in_memory
  for (const Section& section : sections) {
    for (const Option& declared : section.options) count += declared.fields;
  }
  return count;
}

static_assert(has_fields<Options, fields_declared()>, "each field of Options needs a line above");

}  // namespace
}  // namespace declare

std::span<const Section> option_sections() { return declare::sections; }

}  // namespace ringsum
