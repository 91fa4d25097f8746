pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
rollq_library(dashboard lib/dashboard PUBLIC rollq_study rollq_run PRIVATE PkgConfig::httplib)

set(page ${PROJECT_SOURCE_DIR}/lib/dashboard/page)
file(GLOB page_sources CONFIGURE_DEPENDS ${page}/*)
set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${page} -DOUTPUT=${embedded} -P ${embed}
  DEPENDS ${page_sources} ${embed}
  VERBATIM)
target_sources(rollq_dashboard PRIVATE ${embedded})
set_source_files_properties(${embedded} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_custom_target(rollq_embed_page DEPENDS ${embedded})
add_dependencies(rollq_generate rollq_embed_page)
