# Parsing these takes half of a file's time, so they are compiled once for all layers.
set(common_headers <algorithm> <array> <cmath> <deque> <filesystem> <functional> <map> <memory> <optional> <ranges> <set>
    <span> <string> <unordered_map> <variant> <vector> <fmt/core.h>)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/headers.cc CONTENT "")
add_library(paceline_headers OBJECT ${PROJECT_BINARY_DIR}/generated/headers.cc)
target_link_libraries(paceline_headers PRIVATE fmt::fmt)
target_precompile_headers(paceline_headers PRIVATE ${common_headers})

# Makes src/<name> a library. Its include path holds only itself and the layers in USES, so an include that points
# the wrong way does not compile.
function(paceline_layer name)
  cmake_parse_arguments(LAYER "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "(_test|/main|/c_api[a-z_]*)\\.cc$")
  add_library(paceline_${name} STATIC ${sources})

  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${root}/${name} SYMBOLIC)
  target_include_directories(paceline_${name} PUBLIC ${root})

  list(TRANSFORM LAYER_USES PREPEND paceline_)
  target_link_libraries(paceline_${name} PUBLIC ${LAYER_USES} PRIVATE ${LAYER_LIBRARIES})
  # These two have flags of their own.
  if(NOT name MATCHES "^(base|codec)$")
    target_precompile_headers(paceline_${name} REUSE_FROM paceline_headers)
  endif()
endfunction()
