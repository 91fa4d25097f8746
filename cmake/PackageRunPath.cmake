# CPack runs this on what it has staged. On another machine, anyone might be able to make the folder
# that LibTorch had on this one.
file(GLOB_RECURSE modules ${CPACK_TEMPORARY_DIRECTORY}/librollq_torch.so)
foreach(module ${modules})
  file(RPATH_SET FILE ${module} NEW_RPATH $ORIGIN/libtorch/lib)
endforeach()
