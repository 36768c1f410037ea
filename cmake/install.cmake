# bin/paceline, and beside it lib/paceline with the agent. A wheel has the same layout, under its environment's prefix.
option(PACELINE_BUNDLE "Install copies of the shared libraries that the program needs, as a wheel does" OFF)

if(SKBUILD)
  set(program_folder ${SKBUILD_SCRIPTS_DIR})
  set(prefix ${SKBUILD_DATA_DIR})
else()
  set(program_folder bin)
  set(prefix .)
endif()
install(TARGETS paceline DESTINATION ${program_folder})
install(DIRECTORY ${agent_folder} DESTINATION ${prefix}/lib PATTERN __pycache__ EXCLUDE)
install(FILES python/paceline/report.schema.json DESTINATION ${prefix}/share/paceline)

if(PACELINE_BUNDLE OR SKBUILD)
  # RPATH, unlike RUNPATH, also serves the libraries' own needs, and comes before a job's LD_LIBRARY_PATH.
  set_target_properties(paceline PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/paceline/bundled")
  target_link_options(paceline PRIVATE LINKER:--disable-new-dtags)
  # What is compiled in has a notice too. Each is found by a file of its package.
  find_file(cli11_header CLI/CLI.hpp REQUIRED)
  find_file(json_header nlohmann/json.hpp REQUIRED)
  find_file(highway_header hwy/highway.h HINTS ${hwy_INCLUDE_DIRS} REQUIRED)
  set(files ${cli11_header} ${json_header} ${highway_header} ${PACELINE_PROTOZERO}/protozero/version.hpp
            ${PACELINE_STATIC_LIBRARIES})
  install(CODE "set(program \"$<TARGET_FILE:paceline>\")
                set(compiled_in \"${files}\")
                set(destination \"${prefix}/lib/paceline/bundled\")")
  install(SCRIPT cmake/bundle.cmake)
else()
  set_target_properties(paceline PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
