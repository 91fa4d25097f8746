# The root of the GPU bundle: builds lib/backends/torch against the host's LibTorch, beside programs that are
# built already.
cmake_minimum_required(VERSION 3.25)
project(rollq_gpu_bundle LANGUAGES CXX)

set(CMAKE_CXX_FLAGS "-O2 -DNDEBUG ${CMAKE_CXX_FLAGS}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/lib)

include(cmake/LibTorch.cmake)
include(cmake/Targets.cmake)

get_target_property(definitions LibTorch INTERFACE_COMPILE_DEFINITIONS)
if(NOT ROLLQ_CUDA_GRAPHS=1 IN_LIST definitions)
  message(FATAL_ERROR "${ROLLQ_LIBTORCH} is not a CUDA build of PyTorch with CUDA's headers")
endif()

set(prebuilt ${PROJECT_SOURCE_DIR}/prebuilt)
file(GLOB libraries ${prebuilt}/*.so*)
add_library(rollq_model INTERFACE)
target_link_libraries(rollq_model INTERFACE rollq_options ${prebuilt}/librollq_model.a
                      ${prebuilt}/librollq_core.a ${libraries})
add_subdirectory(lib/backends/torch)
