cmake_minimum_required(VERSION 3.25)
project(rollq VERSION 0.1.0 LANGUAGES C CXX)

option(ROLLQ_TESTS "Build the tests and benchmarks" ON)
option(ROLLQ_WERROR "Treat compiler warnings as errors" OFF)
set(ROLLQ_SANITIZE "" CACHE STRING "A list for Clang's -fsanitize; see CMakePresets.json")
option(CMAKE_UNITY_BUILD "Compile a folder's files together, which takes a third of the time" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16 CACHE STRING "")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# GCC's -O2 alone leaves loops of unknown length as they are, even those that only copy bytes.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -ftree-vectorize -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Paths are made relative to the checkout, so that several checkouts share the cache.
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

include(cmake/Dependencies.cmake)
include(cmake/LibTorch.cmake)
include(cmake/Nats.cmake)
include(cmake/Targets.cmake)
if(ROLLQ_SANITIZE)
  add_compile_options(-fsanitize=${ROLLQ_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      -gline-tables-only -O1)
  add_link_options(-fsanitize=${ROLLQ_SANITIZE})
endif()

add_subdirectory(schema)

# Each line names all that a folder may use. Programs come last, so no library can name one.
rollq_library(core lib/core PUBLIC rollq_schema fmt::fmt Threads::Threads
              PRIVATE spdlog::spdlog OpenSSL::Crypto PkgConfig::zstd PkgConfig::toml
                      nlohmann_json::nlohmann_json)
rollq_library(broker lib/broker PUBLIC rollq_core nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS}
              PRIVATE NatsClient OpenSSL::Crypto)
rollq_library(bundle lib/bundle PUBLIC rollq_core)
rollq_library(command lib/command PUBLIC rollq_broker rollq_bundle
              PRIVATE PkgConfig::re2 PkgConfig::sodium)
rollq_library(env lib/env PUBLIC rollq_core PRIVATE nlohmann_json::nlohmann_json)
add_subdirectory(lib/hosted)
rollq_library(model lib/model PUBLIC rollq_core)
rollq_library(job lib/job PUBLIC rollq_env rollq_model PRIVATE rollq_hosted)
rollq_library(batch lib/batch PUBLIC rollq_job)
rollq_library(fused lib/backends/fused PUBLIC rollq_model PRIVATE rollq_batch PkgConfig::hwy)
# Highway includes a kernel's file once for each instruction set, so it cannot share a unit.
set_target_properties(rollq_fused PROPERTIES UNITY_BUILD OFF)
rollq_library(python lib/backends/python PUBLIC rollq_model rollq_hosted nlohmann_json::nlohmann_json
              PRIVATE rollq_batch)
rollq_library(backends lib/backends PUBLIC rollq_model rollq_python PRIVATE rollq_fused ${CMAKE_DL_LIBS})
if(TARGET LibTorch)
  add_subdirectory(lib/backends/torch)
  add_dependencies(rollq_backends rollq_torch)
endif()
rollq_library(rollout lib/rollout PUBLIC rollq_hosted rollq_batch)
rollq_library(export lib/export PUBLIC rollq_env rollq_model
              PRIVATE rollq_backends nlohmann_json::nlohmann_json)
add_subdirectory(lib/algorithms)
rollq_library(jobfile lib/jobfile PUBLIC rollq_algorithms
              PRIVATE PkgConfig::toml nlohmann_json::nlohmann_json)
rollq_library(datasets lib/datasets PUBLIC rollq_batch
              PRIVATE PkgConfig::simdjson PkgConfig::zip PkgConfig::lz4 ${LIBCSV} OpenSSL::Crypto
                      nlohmann_json::nlohmann_json)
rollq_embed_package(rollq_datasets rollq_datasets)
rollq_library(run lib/run PUBLIC rollq_broker rollq_jobfile rollq_datasets)
rollq_library(study lib/study PUBLIC rollq_command rollq_jobfile)
rollq_library(comparison lib/comparison PUBLIC rollq_run)
rollq_library(ope lib/ope PUBLIC rollq_datasets PRIVATE rollq_backends rollq_jobfile)
add_subdirectory(lib/dashboard)

rollq_library(drivers producer/drivers PUBLIC rollq_broker rollq_jobfile)
rollq_library(submission producer/submission PUBLIC rollq_drivers rollq_run)
rollq_library(studies producer/studies PUBLIC rollq_submission rollq_study)
rollq_library(server producer/server PUBLIC rollq_broker PRIVATE OpenSSL::Crypto)

rollq_program(rollq producer/cli rollq_studies rollq_server rollq_dashboard rollq_ope rollq_export
              rollq_backends rollq_comparison OpenSSL::Crypto)
rollq_program(worker consumer rollq_command rollq_rollout rollq_backends)
rollq_sources(sources consumer/commands)
target_sources(rollq_worker_parts PRIVATE ${sources})
rollq_program(learner learner rollq_studies rollq_algorithms rollq_ope rollq_backends)

# No loop over samples runs in these, and -O1 compiles them much sooner.
foreach(target rollq worker learner rollq_rollq_parts rollq_server rollq_studies rollq_submission
               rollq_job rollq_jobfile rollq_run rollq_export)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1> $<$<CONFIG:Sanitized>:-O0>)
endforeach()

include(cmake/Install.cmake)
include(cmake/Packages.cmake)

if(ROLLQ_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
