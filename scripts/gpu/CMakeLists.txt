# The root of the GPU bundle: builds lib/backends/torch against the host's LibTorch, beside programs that are
# built already.
cmake_minimum_required(VERSION 3.25)
project(rollq_gpu_bundle LANGUAGES CXX)

set(CMAKE_CXX_FLAGS "-O2 -DNDEBUG ${CMAKE_CXX_FLAGS}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/lib)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

include(cmake/LibTorch.cmake)
include(cmake/Targets.cmake)

get_target_property(definitions LibTorch INTERFACE_COMPILE_DEFINITIONS)
if(NOT ROLLQ_CUDA_GRAPHS=1 IN_LIST definitions)
  message(FATAL_ERROR "${ROLLQ_LIBTORCH} is not a CUDA build of PyTorch with CUDA's headers")
endif()

set(prebuilt ${PROJECT_SOURCE_DIR}/prebuilt)
file(GLOB archives ${prebuilt}/librollq_*.a)
file(GLOB libraries ${prebuilt}/*.so*)
# Each of rollq's libraries brings all the others, since their order is not known here.
foreach(archive ${archives})
  string(REGEX REPLACE "^.*/lib(.*)\\.a$" "\\1" name ${archive})
  add_library(${name} INTERFACE)
  target_link_libraries(${name} INTERFACE rollq_options "$<LINK_GROUP:RESCAN,${archives}>" ${libraries})
endforeach()

add_subdirectory(lib/backends/torch)
# Each run compiles within its time limit, and a single translation unit would use one core.
set_target_properties(rollq_torch PROPERTIES UNITY_BUILD_BATCH_SIZE 8)
