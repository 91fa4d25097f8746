find_package(Catch2 REQUIRED)

rollq_library(test_support tests/support PUBLIC rollq_core Catch2::Catch2)
target_compile_options(rollq_test_support PUBLIC -O0)
set_target_properties(rollq_test_support PROPERTIES UNITY_BUILD OFF)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  target_compile_definitions(rollq_test_support PUBLIC ROLLQ_CATCH3)
endif()

# rollq_tests(FOLDER LIBRARIES...) makes test_NAME from tests/FOLDER, whose last part is NAME.
function(rollq_tests folder)
  cmake_path(GET folder FILENAME name)
  rollq_sources(sources tests/${folder})
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE rollq_test_support ${ARGN})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

rollq_tests(core)
rollq_tests(broker rollq_broker)
rollq_tests(env rollq_env)
rollq_tests(model rollq_model)
rollq_tests(batch rollq_batch rollq_run)
rollq_tests(backends rollq_backends rollq_fused)
rollq_tests(backends/fused rollq_fused)
rollq_tests(rollout rollq_rollout rollq_backends)
rollq_tests(jobfile rollq_jobfile)
rollq_tests(run rollq_run)
rollq_tests(datasets rollq_datasets)
rollq_tests(study rollq_study)
rollq_tests(drivers rollq_drivers rollq_jobfile)
# The simulation plays millions of events.
set_source_files_properties(drivers/fake_cluster.cpp drivers/fake_work.cpp drivers/simulation.cpp
                            PROPERTIES COMPILE_OPTIONS -O1)
rollq_tests(algorithms rollq_algorithms rollq_jobfile rollq_backends)
rollq_tests(ope rollq_ope)
rollq_tests(command rollq_worker_parts rollq_run)
rollq_tests(consumer rollq_worker_parts)
rollq_tests(learner rollq_learner_parts)
# ThreadSanitizer has its own operator new, which this test would replace.
if(ROLLQ_SANITIZE MATCHES thread)
  set_source_files_properties(backends/fused/allocation_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()

# Nothing that decides a job's weights may depend on the system's libm.
foreach(name core env hosted model job batch fused rollout algorithms datasets jobfile drivers
             learner_parts)
  list(APPEND deciding_libraries $<TARGET_FILE:rollq_${name}>)
endforeach()
add_test(NAME libm_imports COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DLIBRARIES=${deciding_libraries}"
                                   -P ${CMAKE_CURRENT_SOURCE_DIR}/libm_imports.cmake)

add_executable(short_job_hashes neon/main.cpp algorithms/short_jobs.cpp algorithms/training_loop.cpp)
target_link_libraries(short_job_hashes PRIVATE rollq_algorithms rollq_jobfile rollq_backends)
target_compile_options(short_job_hashes PRIVATE -O0)

rollq_library(fuzz_targets tests/fuzz/targets PUBLIC rollq_studies rollq_backends)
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
  target_link_libraries(${name} PRIVATE rollq_algorithms rollq_backends rollq_fused rollq_study
                        rollq_run)
endforeach()
