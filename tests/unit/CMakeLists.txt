# Each NAME_test.cpp is a program that tests the library of that name.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
foreach(source ${sources})
  get_filename_component(program ${source} NAME_WE)
  string(REGEX REPLACE "_.*" "" library ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE ringsum_${library} GTest::gtest_main)
  # The others take longer to optimise than to run.
  string(REGEX MATCH "^(engine|schedule)" computes ${program})
  target_compile_options(${program} PRIVATE $<IF:$<BOOL:${computes}>,-O1,-O0>)
  add_test(NAME ${program} COMMAND ${program})
endforeach()

foreach(program engine_test engine_bins_test engine_buffer_test engine_gpu_test
    engine_totals_test engine_lanes_test engine_upload_test)
  target_link_libraries(${program} PRIVATE ringsum_weights)
endforeach()

add_executable(image_probe image_probe.cpp)
target_link_libraries(image_probe PRIVATE ringsum_images)
target_compile_options(image_probe PRIVATE -O1)

add_executable(source_probe source_probe.cpp)
target_link_libraries(source_probe PRIVATE ringsum_source)
target_compile_options(source_probe PRIVATE -O1)

add_library(fake_nvml MODULE fake_nvml.cpp)
target_link_libraries(fake_nvml PRIVATE ringsum_flags)
target_compile_definitions(energy_test PRIVATE FAKE_NVML="$<TARGET_FILE:fake_nvml>")
add_dependencies(energy_test fake_nvml)

# The Python tests load these into the program.
add_library(faulty_hdf5 MODULE faulty_hdf5.cpp)
target_link_libraries(faulty_hdf5 PRIVATE ringsum_flags HDF5::HDF5 ${CMAKE_DL_LIBS})
add_library(fake_opencl MODULE fake_opencl.cpp)
target_link_libraries(fake_opencl PRIVATE ringsum_flags)
set_target_properties(faulty_hdf5 fake_opencl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
