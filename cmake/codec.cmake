paceline_layer(codec LIBRARIES ${CMAKE_DL_LIBS})
# Only Highway's headers: the library in the training process needs no other shared library.
target_include_directories(paceline_codec SYSTEM PRIVATE ${hwy_INCLUDE_DIRS})
# Hosts with different processors must decode to the same bits.
target_compile_options(paceline_codec PUBLIC -ffp-contract=off)

# NVRTC compiles the CUDA kernels at run time, from text that is built in.
paceline_embed(paceline_codec kernel_source.h kKernelSource src/codec/block.h src/codec/rotation.h
               src/codec/warp.cu src/codec/rotation.cu src/codec/kernels.cu)
