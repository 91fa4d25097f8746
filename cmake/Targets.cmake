# One folder is one target, made of every .cpp file in it.

add_library(rollq_options INTERFACE)
target_include_directories(rollq_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(rollq_options INTERFACE ROLLQ_VERSION="${PROJECT_VERSION}")
# Contraction is off so that only explicit fused multiply-adds round differently from the source.
target_compile_options(rollq_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno
  -fno-semantic-interposition $<$<BOOL:${ROLLQ_WERROR}>:-Werror>
  # GCC takes each file of a unit for a header.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

function(rollq_sources variable folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# rollq_library(NAME FOLDER [PUBLIC ...] [PRIVATE ...]) makes rollq_NAME.
function(rollq_library name folder)
  rollq_sources(sources ${folder})
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(rollq_${name} STATIC ${sources})
  target_link_libraries(rollq_${name} PUBLIC rollq_options ${ARGN})
endfunction()

# rollq_program(NAME FOLDER LIBRARIES...) makes the program, and rollq_NAME_parts for its tests.
function(rollq_program name folder)
  rollq_library(${name}_parts ${folder} ${ARGN} spdlog::spdlog CLI11::CLI11)
  add_executable(${name} ${folder}/main.cpp)
  target_link_libraries(${name} PRIVATE rollq_${name}_parts)
endfunction()

# rollq_embed_package(TARGET PACKAGE) builds python/PACKAGE into the target, as PACKAGE_files().
function(rollq_embed_package target package)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/${package}/*.py)
  set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedPython.cmake)
  set(embedded ${CMAKE_CURRENT_BINARY_DIR}/${package}_files.cpp)
  add_custom_command(
    OUTPUT ${embedded}
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/python -DPACKAGE=${package}
            -DOUTPUT=${embedded} -P ${embed}
    DEPENDS ${sources} ${embed}
    VERBATIM)
  target_sources(${target} PRIVATE ${embedded})
  set_source_files_properties(${embedded} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  add_custom_target(${package}_embedded DEPENDS ${embedded})
  add_dependencies(${target} ${package}_embedded)
  add_dependencies(rollq_generate ${package}_embedded)
endfunction()
