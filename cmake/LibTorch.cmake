# Makes the target LibTorch, if ROLLQ_LIBTORCH holds one. Its folders and libraries are named here
# because find_package(Torch) wants a CUDA toolkit and prefers its prefix's packages to the system's.

set(ROLLQ_LIBTORCH ${PROJECT_SOURCE_DIR}/.deps/libtorch CACHE STRING
    "A LibTorch archive, a conda prefix or Python's torch folder; none to build without it")

set(torch_lib ${ROLLQ_LIBTORCH}/lib)
set(torch_config ${ROLLQ_LIBTORCH}/share/cmake/Torch/TorchConfig.cmake)
set(runtime_folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/runtime)

# Links into runtime_folder the C++ runtime that comes with LibTorch, if it is newer than the
# compiler's. A process has only one, and gets it at its start, so programs need it on their run
# path. The rest of that folder stays off the path, or it would replace the system's libraries.
function(rollq_share_cxx_runtime)
  file(REAL_PATH ${torch_lib}/libtorch_cpu.so library)
  cmake_path(GET library PARENT_PATH folder)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
                  OUTPUT_VARIABLE ours OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(theirs ${folder}/libstdc++.so.6)
  foreach(side ours theirs)
    file(REAL_PATH ${${side}} path)
    string(REGEX MATCH "[0-9][0-9.]*$" ${side}_version ${path})
  endforeach()
  if(theirs_version VERSION_GREATER ours_version)
    file(MAKE_DIRECTORY ${runtime_folder})
    foreach(name libstdc++.so.6 libgcc_s.so.1)
      file(CREATE_LINK ${folder}/${name} ${runtime_folder}/${name} SYMBOLIC)
    endforeach()
    set(CMAKE_BUILD_RPATH $ORIGIN/../lib/runtime PARENT_SCOPE)
  endif()
endfunction()

# CUDA graphs need the runtime's headers. Those of LibTorch's own installation are preferred, so a
# wheel needs no toolkit. Of the packages that a wheel installs, only Triton has the folder crt/.
function(rollq_use_cuda_headers)
  file(REAL_PATH ${ROLLQ_LIBTORCH} torch)
  cmake_path(GET torch PARENT_PATH packages)
  file(GLOB folders ${packages}/nvidia/*/include ${torch}/targets/*/include)
  list(APPEND folders ${packages}/triton/backends/nvidia/include /usr/local/cuda/include)
  find_path(runtime cuda_runtime_api.h HINTS ${folders} NO_CACHE)
  find_path(crt crt/host_defines.h HINTS ${folders} NO_CACHE)
  if(NOT runtime OR NOT crt)
    message(WARNING "CUDA's headers were not found, so steps will not run as CUDA graphs")
    target_compile_definitions(LibTorch INTERFACE ROLLQ_CUDA_GRAPHS=0)
    return()
  endif()
  message(STATUS "CUDA graphs use the headers in ${runtime}")
  target_include_directories(LibTorch INTERFACE ${runtime} ${crt})
  target_link_libraries(LibTorch INTERFACE ${torch_lib}/libc10_cuda.so)
  target_compile_definitions(LibTorch INTERFACE ROLLQ_CUDA_GRAPHS=1)
endfunction()

if(NOT EXISTS ${torch_lib}/libtorch_cpu.so)
  message(STATUS "No LibTorch in ${ROLLQ_LIBTORCH}: only the fused back end will work")
  file(REMOVE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/librollq_torch.so)
  return()
endif()

if(EXISTS ${torch_config})
  file(STRINGS ${torch_config} old_abi REGEX "_GLIBCXX_USE_CXX11_ABI=0")
  if(old_abi)
    message(FATAL_ERROR "The LibTorch in ${ROLLQ_LIBTORCH} uses the C++ ABI from before C++11, which "
                        "cannot be mixed with the system's libraries. Use version 2.7 or newer.")
  endif()
endif()

add_library(LibTorch INTERFACE IMPORTED)
target_include_directories(LibTorch INTERFACE ${ROLLQ_LIBTORCH}/include)
target_link_libraries(LibTorch INTERFACE ${torch_lib}/libtorch_cpu.so ${torch_lib}/libc10.so)
if(EXISTS ${torch_lib}/libtorch_cuda.so)
  # It registers its kernels when loaded and no symbol of it is named, so a linker would drop it.
  target_link_libraries(LibTorch INTERFACE
    "-Wl,--push-state,--no-as-needed" ${torch_lib}/libtorch_cuda.so "-Wl,--pop-state")
  target_compile_definitions(LibTorch INTERFACE ROLLQ_TORCH_HAS_CUDA=true)
  rollq_use_cuda_headers()
else()
  target_compile_definitions(LibTorch INTERFACE ROLLQ_TORCH_HAS_CUDA=false ROLLQ_CUDA_GRAPHS=0)
endif()
rollq_share_cxx_runtime()
