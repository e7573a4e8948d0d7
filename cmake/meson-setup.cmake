# Sets up a Meson build of the libraries with the parent project's compiler, flags and build type.

function(weft_require_program variable package)
  find_program(${variable} NAMES ${ARGN})
  if(NOT EXISTS "${${variable}}")
    message(FATAL_ERROR "Weft's build needs ${ARGV2}, which was not found. "
      "Install it (on Debian: apt-get install ${package}), or set ${variable} to its path.")
  endif()
endfunction()

weft_require_program(WEFT_MESON meson meson)
weft_require_program(WEFT_NINJA ninja-build ninja ninja-build)
weft_require_program(WEFT_PKG_CONFIG pkgconf pkg-config pkgconf)

# Formats the arguments as an array for a Meson machine file.
function(weft_meson_array result)
  set(items ${ARGN})
  list(TRANSFORM items REPLACE "^(.+)$" "'''\\1'''")
  list(JOIN items ", " joined)
  set(${result} "[${joined}]" PARENT_SCOPE)
endfunction()

function(weft_meson_machine_file result config)
  string(TOUPPER "${config}" config)
  separate_arguments(compiler_arguments UNIX_COMMAND "${CMAKE_CXX_COMPILER_ARG1}")
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${config}}")
  separate_arguments(link_flags UNIX_COMMAND "${CMAKE_SHARED_LINKER_FLAGS} ${CMAKE_SHARED_LINKER_FLAGS_${config}}")
  # The build type stands for the first two, which would override what the hooks need. The parent's
  # warnings are not meant for Weft's sources.
  list(FILTER flags EXCLUDE REGEX "^-(O|flto|W[^,]*$|pedantic)")
  weft_meson_array(compiler ${CMAKE_CXX_COMPILER_LAUNCHER} "${CMAKE_CXX_COMPILER}" ${compiler_arguments})
  weft_meson_array(compile ${flags})
  # Copies of the libraries in one folder find each other, as installed ones do.
  weft_meson_array(link ${flags} ${link_flags} "-Wl,-rpath,$ORIGIN")
  set(${result} "[binaries]\ncpp = ${compiler}\n[built-in options]\ncpp_args = ${compile}\ncpp_link_args = ${link}\n"
    PARENT_SCOPE)
endfunction()

function(weft_meson_setup folder config)
  if(CMAKE_CROSSCOMPILING AND NOT WEFT_MESON_OPTIONS MATCHES "--cross-file")
    message(FATAL_ERROR "To cross-compile Weft, put --cross-file=FILE for Meson in WEFT_MESON_OPTIONS.")
  endif()

  set(type_for_debug debug)
  set(type_for_release release)
  set(type_for_relwithdebinfo debugoptimized)
  set(type_for_minsizerel minsize)
  string(TOLOWER "type_for_${config}" key)
  set(type plain)
  if(DEFINED ${key})
    set(type ${${key}})
  endif()
  set(kind shared)
  if(WEFT_STATIC)
    set(kind static)
  endif()

  # Without b_lundef=false, Clang's sanitizers cannot link a shared library.
  set(arguments "${folder}" "${PROJECT_SOURCE_DIR}" "--native-file=${folder}/parent.ini"
    -Dbuildtype=${type} -Ddefault_library=${kind} -Db_lundef=false
    -Dtests=disabled -Dsamples=disabled -Dbenchmarks=disabled ${WEFT_MESON_OPTIONS})
  weft_meson_machine_file(machine "${config}")
  string(APPEND machine "# ${arguments}\n")

  # Meson keeps a folder's compiler, and any option that is no longer given, so a change starts afresh.
  set(previous "")
  if(EXISTS "${folder}/build.ninja")
    file(READ "${folder}/parent.ini" previous)
  endif()
  if(previous STREQUAL machine)
    list(APPEND arguments --reconfigure)
  else()
    file(REMOVE_RECURSE "${folder}")
    file(WRITE "${folder}/parent.ini" "${machine}")
  endif()

  message(STATUS "Weft: setting up a ${type} build with Meson")
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env "NINJA=${WEFT_NINJA}" "PKG_CONFIG=${WEFT_PKG_CONFIG}" "${WEFT_MESON}" setup ${arguments}
    RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
  if(NOT status EQUAL 0)
    message(NOTICE "${log}")
    message(FATAL_ERROR "Meson could not set up Weft's build. Its output is above.")
  endif()
endfunction()
