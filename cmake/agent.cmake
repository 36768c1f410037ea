# The library in the training process and the Python agent that loads it, laid out under lib/paceline beside bin.
set(agent_folder ${PROJECT_BINARY_DIR}/lib/paceline)

add_library(paceline_runtime_shared MODULE src/runtime/c_api.cc src/runtime/c_api_exchange.cc
            src/runtime/c_api_heartbeat.cc src/runtime/c_api_shards.cc)
target_link_libraries(paceline_runtime_shared PRIVATE paceline_runtime)
# The job's environment may have an older libstdc++, and none of our symbols may meet torch's.
target_link_options(paceline_runtime_shared PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/runtime/exports.map)
set_target_properties(paceline_runtime_shared PROPERTIES OUTPUT_NAME paceline_runtime
                      LIBRARY_OUTPUT_DIRECTORY ${agent_folder})

file(GLOB_RECURSE agent_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/paceline
     python/paceline/agent/*.py python/paceline/boot/*.py python/paceline/trial/*.py)
foreach(source ${agent_sources})
  configure_file(python/paceline/${source} ${agent_folder}/${source} COPYONLY)
endforeach()

add_dependencies(paceline paceline_runtime_shared)
