rollq_library(hosted lib/hosted PUBLIC rollq_env
              PRIVATE rollq_bundle nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

file(GLOB python_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/serve.py
     ${PROJECT_SOURCE_DIR}/python/rollq_host/*.py ${PROJECT_SOURCE_DIR}/python/rollq_modules/*.py)
set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedPython.cmake)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/python_files.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/python -DOUTPUT=${embedded} -P ${embed}
  DEPENDS ${python_sources} ${embed}
  VERBATIM)
target_sources(rollq_hosted PRIVATE ${embedded})
add_custom_target(rollq_embed_python DEPENDS ${embedded})
add_dependencies(rollq_generate rollq_embed_python)
