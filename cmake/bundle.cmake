# Run at install time. Copies the libraries that `program` needs to `destination`, with the notices of their packages
# and of those that own the files `compiled_in`. A package may be conda's, dpkg's or rpm's.
cmake_policy(VERSION 3.22)
cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} NORMALIZE)

function(install_notices file)
  file(REAL_PATH ${file} real)
  set(notices "")
  set(environment ${real})
  while(NOT environment STREQUAL / AND NOT EXISTS ${environment}/conda-meta)
    cmake_path(GET environment PARENT_PATH environment)
  endwhile()
  file(GLOB records ${environment}/conda-meta/*.json)
  file(RELATIVE_PATH relative ${environment} ${real})
  foreach(record ${records})
    file(READ ${record} text)
    string(FIND "${text}" "\"${relative}\"" place)
    if(place GREATER_EQUAL 0)
      string(JSON package GET "${text}" name)
      string(JSON unpacked GET "${text}" link source)
      file(GLOB_RECURSE notices ${unpacked}/info/licenses/* ${unpacked}/share/licenses/*)
      break()
    endif()
  endforeach()
  if(NOT notices)
    # With a merged /usr, dpkg knows a file under only one of its names.
    string(REGEX REPLACE "^/usr" "*" pattern ${real})
    execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE owner ERROR_QUIET)
    string(REGEX MATCH "^[^:]+" package "${owner}")
    file(GLOB notices /usr/share/doc/${package}/copyright)
  endif()
  if(NOT notices)
    execute_process(COMMAND rpm --query --file --queryformat %{NAME} ${real} OUTPUT_VARIABLE package ERROR_QUIET)
    file(GLOB notices /usr/share/licenses/${package}/*)
  endif()
  if(NOT notices)
    message(WARNING "No notice was found for ${real}. Add one before you pass this build on.")
  endif()
  foreach(notice ${notices})
    file(INSTALL ${notice} DESTINATION ${destination}/notices/${package} FOLLOW_SYMLINK_CHAIN)
  endforeach()
  # Debian's notices refer to these texts instead of holding them.
  if(notices MATCHES "^/usr/share/doc/")
    file(INSTALL /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/GPL-3
         /usr/share/common-licenses/LGPL-3
         DESTINATION ${destination}/notices/common-licenses)
  endif()
endfunction()

# glibc is the host's own.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^(ld-linux|lib(c|m|dl|rt|pthread)\\.so)")
foreach(library ${libraries})
  # A wheel can hold no links.
  file(REAL_PATH ${library} real)
  cmake_path(GET library FILENAME name)
  file(INSTALL ${real} DESTINATION ${destination} RENAME ${name})
endforeach()
foreach(file ${libraries} ${compiled_in})
  install_notices(${file})
endforeach()
# conda's compiler writes its own folder into what it links.
file(RPATH_REMOVE FILE $ENV{DESTDIR}${destination}/../libpaceline_runtime.so)
