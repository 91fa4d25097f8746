# Cross-compiles short_job_hashes for 64-bit ARM, with the libraries of `scripts/setup neon`. The
# other programs need more libraries than those.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

file(REAL_PATH ${CMAKE_CURRENT_LIST_DIR}/../../.deps/arm64 CMAKE_FIND_ROOT_PATH)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_CXX_FLAGS_INIT "-isystem ${CMAKE_FIND_ROOT_PATH}/usr/include/aarch64-linux-gnu")
set(CMAKE_SKIP_RPATH ON)
set(LIBCSV csv CACHE STRING "Only other programs need it")
