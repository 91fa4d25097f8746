rollq_library(algorithms lib/algorithms PUBLIC rollq_rollout PRIVATE rollq_backends)
file(GLOB own_sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER own_sources EXCLUDE REGEX "/torch/[^/]*$")
target_sources(rollq_algorithms PRIVATE ${own_sources})

# Each folder is a unit by itself, so an edit to one algorithm compiles nothing else.
set_target_properties(rollq_algorithms PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(sources rollq_algorithms SOURCES)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
endforeach()
