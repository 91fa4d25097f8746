# The one target that sees LibTorch. It must not include fmt or spdlog: LibTorch brings another fmt.
rollq_sources(sources lib/backends/torch)
# An algorithm keeps any update that it has in tensors in its own folder.
file(GLOB updates CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/algorithms/torch/*.cpp
     ${PROJECT_SOURCE_DIR}/lib/algorithms/*/torch/*.cpp)
add_library(rollq_torch MODULE ${sources} ${updates})
target_link_libraries(rollq_torch PRIVATE rollq_model LibTorch ${CMAKE_DL_LIBS})
target_link_options(rollq_torch PRIVATE LINKER:--as-needed,--exclude-libs,ALL)
# A sanitizer's runtime is in the program that loads it.
if(NOT ROLLQ_SANITIZE)
  target_link_options(rollq_torch PRIVATE LINKER:--no-undefined)
endif()
# One translation unit, so that LibTorch's headers are parsed once.
set_target_properties(rollq_torch PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
