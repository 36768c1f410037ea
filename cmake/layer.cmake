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
endfunction()
