# The NATS client and server that scripts/setup has put in .deps/nats.

set(nats_folder ${PROJECT_SOURCE_DIR}/.deps/nats)
if(NOT EXISTS ${nats_folder}/libnats_static.a OR NOT EXISTS ${nats_folder}/nats-server)
  message(FATAL_ERROR "${nats_folder} lacks the NATS client or server; run scripts/setup")
endif()

add_library(NatsClient STATIC IMPORTED)
set_target_properties(NatsClient PROPERTIES IMPORTED_LOCATION ${nats_folder}/libnats_static.a)
target_include_directories(NatsClient INTERFACE ${nats_folder}/include)
target_link_libraries(NatsClient INTERFACE OpenSSL::SSL OpenSSL::Crypto Threads::Threads)
# Debian's build of the client needs these, and one's own need not.
foreach(name sodium protobuf-c)
  find_library(LIB_${name} ${name})
  if(LIB_${name})
    target_link_libraries(NatsClient INTERFACE ${LIB_${name}})
  endif()
endforeach()

# rollq looks for the server beside itself.
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK ${nats_folder}/nats-server ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/nats-server SYMBOLIC)
