find_package(Catch2 REQUIRED)

rollq_library(test_support tests/support PUBLIC rollq_core Catch2::Catch2)
target_compile_options(rollq_test_support PUBLIC -O0)
set_target_properties(rollq_test_support PROPERTIES UNITY_BUILD OFF)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  target_compile_definitions(rollq_test_support PUBLIC ROLLQ_CATCH3)
endif()

# rollq_tests(FOLDER LIBRARIES...) makes test_FOLDER from tests/FOLDER.
function(rollq_tests folder)
  rollq_sources(sources tests/${folder})
  add_executable(test_${folder} ${sources})
  target_link_libraries(test_${folder} PRIVATE rollq_test_support ${ARGN})
  add_test(NAME ${folder} COMMAND test_${folder})
endfunction()

rollq_tests(core)
rollq_tests(broker rollq_broker)
rollq_tests(env rollq_env)
rollq_tests(model rollq_model)
rollq_tests(fused rollq_fused)
rollq_tests(backend rollq_backend rollq_fused)
rollq_tests(rollout rollq_rollout rollq_backend)
rollq_tests(job rollq_job)
rollq_tests(logs rollq_logs)
rollq_tests(study rollq_study)
rollq_tests(drivers rollq_drivers)
# The simulation plays millions of events.
set_source_files_properties(drivers/fake_cluster.cpp drivers/fake_work.cpp drivers/simulation.cpp
                            PROPERTIES COMPILE_OPTIONS -O1)
rollq_tests(algorithms rollq_algorithms rollq_backend)
rollq_tests(estimate rollq_estimate)
rollq_tests(command rollq_worker_parts rollq_job)
rollq_tests(consumer rollq_worker_parts)
rollq_tests(learner rollq_learner_parts)
# ThreadSanitizer has its own operator new, which this test would replace.
if(ROLLQ_SANITIZE MATCHES thread)
  set_source_files_properties(fused/allocation_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()

rollq_library(fuzz_targets tests/fuzz/targets PUBLIC rollq_drivers rollq_backend)
target_compile_options(rollq_fuzz_targets PRIVATE -O0)
rollq_tests(fuzz rollq_fuzz_targets)
if(ROLLQ_SANITIZE MATCHES fuzzer)
  add_executable(fuzz fuzz/driver/main.cpp)
  target_link_libraries(fuzz PRIVATE rollq_fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  # Nothing here can link it, but lint is to see it.
  add_library(fuzz OBJECT EXCLUDE_FROM_ALL fuzz/driver/main.cpp)
  target_link_libraries(fuzz PRIVATE rollq_fuzz_targets)
endif()

add_executable(example_sim ${PROJECT_SOURCE_DIR}/examples/tune-binary/sim.cpp)
target_link_libraries(example_sim PRIVATE rollq_options)

# Each file in tests/tools is a small program for the Python tests or the benchmarks.
rollq_sources(tools tests/tools)
foreach(source ${tools})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE rollq_algorithms rollq_backend rollq_fused rollq_study
                        nlohmann_json::nlohmann_json)
endforeach()
