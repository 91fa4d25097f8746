# What `cmake --install` and scripts/package put where. The programs find each other, and the LibTorch
# module, beside themselves, so they live in a folder of their own and bin/ has links to them.

set(home lib/rollq)
add_custom_target(rollq_installed)
add_dependencies(rollq_installed rollq worker learner rollq_policy)

function(rollq_install_link name program component)
  set(link ${PROJECT_BINARY_DIR}/links/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links)
  file(CREATE_LINK ../${home}/bin/${program} ${link} SYMBOLIC)
  install(FILES ${link} DESTINATION bin COMPONENT ${component})
endfunction()

set_target_properties(rollq worker learner PROPERTIES INSTALL_RPATH $ORIGIN/../lib/runtime)
# An old-style run path, which also serves the libraries that a program's libraries need.
foreach(program rollq worker learner)
  target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)
endforeach()
install(TARGETS rollq worker learner DESTINATION ${home}/bin COMPONENT programs)
file(GLOB nats_licences ${nats_folder}/licences/*)
install(PROGRAMS ${nats_folder}/nats-server DESTINATION ${home}/bin COMPONENT programs)
install(FILES ${nats_licences} DESTINATION share/doc/rollq/licences COMPONENT programs)
rollq_install_link(rollq rollq programs)
foreach(program worker learner)
  rollq_install_link(rollq-${program} ${program} programs)
  # Not in the .deb, since Debian has another `worker`.
  rollq_install_link(${program} ${program} short_names)
endforeach()

if(TARGET rollq_torch)
  set_target_properties(rollq_torch PROPERTIES INSTALL_RPATH "$ORIGIN/libtorch/lib;${torch_lib}")
  install(TARGETS rollq_torch DESTINATION ${home}/lib COMPONENT programs)
  file(GLOB runtime_links ${runtime_folder}/*)
  foreach(link ${runtime_links})
    file(REAL_PATH ${link} library)
    cmake_path(GET link FILENAME name)
    install(FILES ${library} DESTINATION ${home}/lib/runtime RENAME ${name} COMPONENT programs)
  endforeach()
endif()

foreach(name rollq rollq-worker rollq-learner)
  install(FILES packaging/completion.bash DESTINATION share/bash-completion/completions
          RENAME ${name} COMPONENT programs)
endforeach()
install(DIRECTORY packaging/systemd/ DESTINATION lib/systemd/system COMPONENT programs)
install(FILES README.md DESTINATION share/doc/rollq COMPONENT programs)
install(DIRECTORY configs examples docs DESTINATION share/doc/rollq COMPONENT programs
        PATTERN __pycache__ EXCLUDE PATTERN runs EXCLUDE)

# These programs and the server, with every library but those that any system has.
function(rollq_install_with_libraries component)
  set(only COMPONENT ${component} EXCLUDE_FROM_ALL)
  install(TARGETS ${ARGN} RUNTIME_DEPENDENCY_SET ${component}_libraries DESTINATION bin ${only})
  install(RUNTIME_DEPENDENCY_SET ${component}_libraries
          PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so"
          DESTINATION lib/runtime ${only})
  install(PROGRAMS ${nats_folder}/nats-server DESTINATION bin ${only})
  install(FILES ${nats_licences} DESTINATION licences ${only})
endfunction()

# The worker's archive has the server for a site that needs a leaf node.
rollq_install_with_libraries(lone_worker worker)
rollq_install_with_libraries(wheel rollq worker learner)
if(TARGET rollq_torch)
  # The wheel's launcher finds LibTorch, in pip's torch.
  install(TARGETS rollq_torch DESTINATION lib COMPONENT wheel EXCLUDE_FROM_ALL)
  install(CODE [[file(RPATH_SET FILE ${CMAKE_INSTALL_PREFIX}/lib/librollq_torch.so
                      NEW_RPATH $ORIGIN/runtime)]] COMPONENT wheel EXCLUDE_FROM_ALL)
endif()

set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Trains and tunes reinforcement-learning agents over NATS")
set(CPACK_PACKAGE_CONTACT "The rollq maintainers")
set(CPACK_PACKAGE_FILE_NAME rollq-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/PackageKinds.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/PackageRunPath.cmake)
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${torch_lib})
set(CPACK_DEBIAN_PACKAGE_SUGGESTS python3)
include(CPack)
