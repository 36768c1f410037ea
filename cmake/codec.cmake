paceline_layer(codec LIBRARIES ${CMAKE_DL_LIBS})
# Only Highway's headers: the library in the training process needs no other shared library.
target_include_directories(paceline_codec SYSTEM PRIVATE ${hwy_INCLUDE_DIRS})
# Hosts with different processors must decode to the same bits.
target_compile_options(paceline_codec PUBLIC -ffp-contract=off)

# NVRTC compiles the CUDA kernels at run time, from text that is built in.
set(kernel_files ${PROJECT_SOURCE_DIR}/src/codec/block.h ${PROJECT_SOURCE_DIR}/src/codec/kernels.cu)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(kernel_source "")
foreach(kernel_file ${kernel_files})
  file(READ ${kernel_file} text)
  string(APPEND kernel_source "${text}")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/kernel_source.h @ONLY
     CONTENT "#pragma once\nconstexpr const char* kKernelSource = R\"cuda(@kernel_source@)cuda\";\n")
target_include_directories(paceline_codec PRIVATE ${PROJECT_BINARY_DIR}/generated)
