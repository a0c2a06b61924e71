# The tests of the C and C++ interfaces, which scripts/test-c builds against an installed prefix.
cmake_minimum_required(VERSION 3.20)
project(clinch_tests C CXX)

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)

find_package(clinch 1.0 REQUIRED)
find_package(Threads REQUIRED)
enable_testing()

# The programs of the documentation are put beside these.
file(GLOB documented doc-*.c doc-*.cpp)
foreach(source random.cpp wrapper.cpp misuse.c ${documented})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE clinch::clinch Threads::Threads)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Each case must fail to compile, with the words that stand beside it.
get_target_property(headers clinch::clinch INTERFACE_INCLUDE_DIRECTORIES)
file(STRINGS refused.cpp cases REGEX "^#(el)?if CASE")
foreach(line ${cases})
  string(REGEX MATCH "CASE == ([0-9]+) +// (.*)" matched "${line}")
  add_test(NAME refused-${CMAKE_MATCH_1}
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++17 -fsyntax-only -I${headers} -DCASE=${CMAKE_MATCH_1}
            ${CMAKE_CURRENT_SOURCE_DIR}/refused.cpp)
  set_tests_properties(refused-${CMAKE_MATCH_1} PROPERTIES PASS_REGULAR_EXPRESSION "error: [^\n]*(${CMAKE_MATCH_2})")
endforeach()
add_library(refused OBJECT refused.cpp)
target_link_libraries(refused PRIVATE clinch::clinch)
