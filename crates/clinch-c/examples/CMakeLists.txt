# Build against an installed clinch, and run:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.20)
project(clinch_examples C CXX)

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(PIPELINE_TURNS 1000000 CACHE STRING "How often the example `pipeline` repeats")

find_package(clinch 1.0 REQUIRED)
# Only `adoption` calls OpenCL itself.
find_package(OpenCL REQUIRED)
enable_testing()

function(example source)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE clinch::clinch)
  add_test(NAME ${name} COMMAND ${name} ${ARGN})
endfunction()

example(matrices.cpp)
example(generated.c)
example(demosaic.cpp)
example(pipeline.c ${PIPELINE_TURNS})
example(phases.cpp)
example(adoption.cpp)
target_link_libraries(adoption PRIVATE OpenCL::OpenCL)
