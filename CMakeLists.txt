# For FetchContent and add_subdirectory. Meson describes and runs the build; this makes a CMake target
# for each library that Meson reports. See docs/installing.md.
cmake_minimum_required(VERSION 3.21)
project(weft LANGUAGES CXX)

option(WEFT_STATIC "Make Weft's targets archives, and not shared libraries" OFF)
set(WEFT_MESON_OPTIONS "" CACHE STRING "A list of further arguments for meson setup, such as -Dtls=enabled")

include(cmake/meson-setup.cmake)
include(cmake/meson-targets.cmake)

get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(multi_config)
  foreach(config IN LISTS CMAKE_CONFIGURATION_TYPES)
    weft_meson_setup("${PROJECT_BINARY_DIR}/meson-${config}" "${config}")
  endforeach()
  weft_add_targets("${PROJECT_BINARY_DIR}/meson-" "${CMAKE_CONFIGURATION_TYPES}")
else()
  weft_meson_setup("${PROJECT_BINARY_DIR}/meson" "${CMAKE_BUILD_TYPE}")
  weft_add_targets("${PROJECT_BINARY_DIR}/meson" "")
endif()
