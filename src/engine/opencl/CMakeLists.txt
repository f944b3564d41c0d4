# Only the headers are needed: the library is loaded at run time.
find_path(OPENCL_HEADERS CL/cl.h)
if(NOT OPENCL_HEADERS)
  message(STATUS "Without OpenCL's headers (package opencl-c-headers), there is no OpenCL engine")
  target_sources(ringsum_engine PRIVATE absent.cpp)
  return()
endif()

file(GLOB kernels ../gpu/kernels/*)
add_custom_command(OUTPUT source.cpp DEPENDS dialect.cl embed.cmake ${kernels}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src -DOUTPUT=source.cpp
    -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
add_library(ringsum_opencl OBJECT library.cpp opencl_device.cpp source.cpp)
target_include_directories(ringsum_opencl SYSTEM PRIVATE ${OPENCL_HEADERS})
target_link_libraries(ringsum_opencl PRIVATE ringsum_plan ringsum_codec)

target_sources(ringsum_engine PRIVATE $<TARGET_OBJECTS:ringsum_opencl>)
target_link_libraries(ringsum_engine PRIVATE ${CMAKE_DL_LIBS})
