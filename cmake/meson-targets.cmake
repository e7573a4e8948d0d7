# Makes an imported target for each library that a Meson build would install: weft::weft for libweft,
# and weft::NAME for libweft-NAME. Files and headers come from Meson's introspection, and flags and
# dependencies from the pkg-config files that it writes for use without installing.

include("${CMAKE_CURRENT_LIST_DIR}/weft-keep-hooks.cmake")

# The keys of a JSON object, or the elements of an array.
function(weft_json_items result json)
  string(JSON count LENGTH "${json}")
  string(JSON type TYPE "${json}")
  set(items "")
  set(index 0)
  while(index LESS count)
    if(type STREQUAL "OBJECT")
      string(JSON item MEMBER "${json}" ${index})
    else()
      string(JSON item GET "${json}" ${index})
    endif()
    list(APPEND items "${item}")
    math(EXPR index "${index} + 1")
  endwhile()
  set(${result} "${items}" PARENT_SCOPE)
endfunction()

function(weft_pkg_config result folder package)
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env "PKG_CONFIG_PATH=${folder}/meson-uninstalled:$ENV{PKG_CONFIG_PATH}"
      "${WEFT_PKG_CONFIG}" ${ARGN} ${package}-uninstalled
    OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(words UNIX_COMMAND "${output}")
  set(${result} "${words}" PARENT_SCOPE)
endfunction()

function(weft_set_usage target folder package include_folders)
  weft_pkg_config(required "${folder}" ${package} --print-requires)
  list(FILTER required INCLUDE REGEX "^weft(-|$)")
  list(TRANSFORM required REPLACE "^(weft-)?(.+)$" "weft::\\2")
  weft_pkg_config(links "${folder}" ${package} --libs-only-l --libs-only-other)
  list(FILTER links EXCLUDE REGEX "^-lweft(-|$)")
  weft_pkg_config(searched "${folder}" ${package} --libs-only-L)
  list(TRANSFORM searched REPLACE "^-L" "")
  set(link_folders "")
  foreach(each IN LISTS searched)
    # Weft's own libraries are linked by path, from the folder of the configuration that is built.
    cmake_path(IS_PREFIX folder "${each}" NORMALIZE own)
    if(NOT own)
      list(APPEND link_folders "${each}")
    endif()
  endforeach()
  weft_pkg_config(options "${folder}" ${package} --cflags-only-other)
  # For an archive Meson names the headers of its dependencies, which Weft's headers do not include.
  # With /usr/include among them, the C++ library would not find libc's headers.
  list(FILTER options EXCLUDE REGEX "^-isystem")
  list(TRANSFORM options REPLACE "^(.+)$" "$<$<COMPILE_LANGUAGE:C,CXX>:\\1>")
  set_target_properties(${target} PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${include_folders}"
    INTERFACE_LINK_DIRECTORIES "${link_folders}"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_COMPILE_OPTIONS "${options}")
  target_link_libraries(${target} INTERFACE ${required} ${links})
endfunction()

# With `configs`, each of them has a Meson build in `base` followed by its name.
function(weft_add_targets base configs)
  set(folder "${base}")
  set(active_folder "${base}")
  if(configs)
    list(GET configs 0 first)
    set(folder "${base}${first}")
    set(active_folder "${base}$<CONFIG>")
  endif()

  file(READ "${folder}/meson-info/intro-buildsystem_files.json" json)
  weft_json_items(descriptions "${json}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${descriptions})

  file(READ "${folder}/meson-info/intro-install_plan.json" plan)
  string(JSON json GET "${plan}" install_subdirs)
  weft_json_items(include_folders "${json}")
  list(FILTER include_folders INCLUDE REGEX "/include/weft$")
  list(TRANSFORM include_folders REPLACE "/weft$" "")

  string(JSON json GET "${plan}" targets)
  weft_json_items(files "${json}")
  foreach(file IN LISTS files)
    # The groups are the package, the target's name, and the part of the file's name after the package.
    if(NOT file MATCHES "/lib(weft-?([^/.]*))(\\.a|\\.so\\.[0-9.]+)$")
      continue()
    endif()
    set(package ${CMAKE_MATCH_1})
    set(suffix ${CMAKE_MATCH_3})
    set(target weft::${CMAKE_MATCH_2})
    if(package STREQUAL "weft")
      set(target weft::weft)
    endif()
    file(RELATIVE_PATH path "${folder}" "${file}")

    if(suffix STREQUAL ".a")
      add_library(${target} STATIC IMPORTED GLOBAL)
    else()
      add_library(${target} SHARED IMPORTED GLOBAL)
      string(REGEX REPLACE "\\.[0-9]+$" "" soname "lib${package}${suffix}")
      set_target_properties(${target} PROPERTIES IMPORTED_SONAME ${soname})
    endif()
    set_target_properties(${target} PROPERTIES IMPORTED_LOCATION "${file}" IMPORTED_LINK_INTERFACE_LANGUAGES CXX)
    foreach(config IN LISTS configs)
      string(TOUPPER "${config}" upper)
      set_target_properties(${target} PROPERTIES IMPORTED_LOCATION_${upper} "${base}${config}/${path}")
    endforeach()
    weft_set_usage(${target} "${folder}" ${package} "${include_folders}")

    # A library is built only if something links it.
    add_custom_target(build-${package}
      COMMAND "${CMAKE_COMMAND}" "-DNINJA=${WEFT_NINJA}" "-DFOLDER=${active_folder}" "-DFILE=${path}"
        -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/meson-compile.cmake"
      BYPRODUCTS "${active_folder}/${path}"
      COMMENT "Building ${target}"
      VERBATIM)
    add_dependencies(${target} build-${package})
  endforeach()
  weft_keep_hooks()
endfunction()
