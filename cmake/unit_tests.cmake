find_package(GTest QUIET)
paceline_require(GTest_FOUND "libgtest-dev libgmock-dev" "gtest gmock")
find_package(rapidcheck QUIET)
paceline_require(rapidcheck_FOUND librapidcheck-dev rapidcheck)
find_package(benchmark QUIET)
paceline_require(benchmark_FOUND libbenchmark-dev benchmark)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*_test.cc)
add_library(paceline_fuzz_targets STATIC fuzz/targets.cc)
target_link_libraries(paceline_fuzz_targets PUBLIC paceline_cli)
if(PACELINE_SANITIZE STREQUAL asan)
  add_executable(paceline_fuzz fuzz/main.cc)
  target_link_libraries(paceline_fuzz PRIVATE paceline_fuzz_targets -fsanitize=fuzzer)
endif()

add_executable(paceline_tests ${test_sources} fuzz/targets_test.cc)
target_link_libraries(paceline_tests PRIVATE paceline_fuzz_targets paceline_runtime GTest::gmock GTest::gtest_main rapidcheck)
target_compile_definitions(paceline_tests PRIVATE PACELINE_CASES="${PROJECT_SOURCE_DIR}/tests/cases")
target_compile_options(paceline_tests PRIVATE -O0)
target_precompile_headers(paceline_tests PRIVATE ${common_headers} <fstream> <random> <gmock/gmock.h>)

set_target_properties(paceline_tests PROPERTIES ENABLE_EXPORTS ON)  # It stands in for NVML.

add_executable(paceline_codec_bench bench/codec.cc)
target_link_libraries(paceline_codec_bench PRIVATE paceline_codec benchmark::benchmark)

add_library(stand_in_cuda MODULE tests/stand_in_cuda.cc)
target_link_libraries(stand_in_cuda PRIVATE paceline_codec)
set_target_properties(stand_in_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_library(stand_in_nvml MODULE tests/stand_in_nvml.cc)
set_target_properties(stand_in_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stand-in-nvml)

enable_testing()
add_test(NAME unit COMMAND paceline_tests)
