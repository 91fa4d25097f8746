include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The component `sdk`: what users' own C and C++ builds against, through find_package(rollq).
# rollq::env has the header of environments, and rollq::policy acts with an exported MLP.
add_library(rollq_sdk_env INTERFACE)
target_include_directories(rollq_sdk_env INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(rollq_sdk_env PROPERTIES EXPORT_NAME env)

add_library(rollq_policy STATIC ${PROJECT_SOURCE_DIR}/sdk/policy.c)
target_link_libraries(rollq_policy PUBLIC rollq_sdk_env PRIVATE m)
target_compile_options(rollq_policy PRIVATE
  -Wall -Wextra -Wshadow -Wpedantic -ffp-contract=off $<$<BOOL:${ROLLQ_WERROR}>:-Werror>)
if(ROLLQ_SANITIZE)
  # Tests link it as users do, with no sanitizer's runtime.
  target_compile_options(rollq_policy PRIVATE -fno-sanitize=all)
endif()
set_target_properties(rollq_policy PROPERTIES EXPORT_NAME policy C_STANDARD 99 UNITY_BUILD OFF)

set(sdk_package ${CMAKE_INSTALL_LIBDIR}/cmake/rollq)
set(sdk_version ${PROJECT_BINARY_DIR}/sdk/rollqConfigVersion.cmake)
write_basic_package_version_file(${sdk_version} COMPATIBILITY SameMinorVersion)
install(TARGETS rollq_policy rollq_sdk_env EXPORT rollq_sdk ARCHIVE COMPONENT sdk)
install(FILES ${PROJECT_SOURCE_DIR}/include/rollq_env.h ${PROJECT_SOURCE_DIR}/include/rollq_policy.h
        TYPE INCLUDE COMPONENT sdk)
install(EXPORT rollq_sdk FILE rollqConfig.cmake NAMESPACE rollq:: DESTINATION ${sdk_package}
        COMPONENT sdk)
install(FILES ${sdk_version} DESTINATION ${sdk_package} COMPONENT sdk)
