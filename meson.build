project('weft', 'cpp',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'buildtype=debugoptimized', 'warning_level=2', 'default_library=both'])

# Before 1.0, each minor release may change the binary interface.
soversion = '0.3'

cpp = meson.get_compiler('cpp')
add_project_arguments(
  cpp.get_supported_arguments('-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-Wno-tsan', '-Wthread-safety'),
  language: 'cpp')

if get_option('assertions')
  add_project_arguments('-DWEFT_ASSERTIONS', language: 'cpp')
endif

threads = dependency('threads')
liburing = dependency('liburing', version: '>=2.3', include_type: 'system')

boost = dependency('boost', version: '>=1.74', modules: ['context'])
# By name, since the path of the shared library in Libs.private would break a static link.
boost_context = declare_dependency(
  dependencies: boost.partial_dependency(compile_args: true, includes: true),
  link_args: '-lboost_context')

# libdw itself is loaded for the first stack that a dump shows.
cpp.has_header('elfutils/libdwfl.h', required: true)

# Without stack probes, one frame larger than a stack's guard could step over it.
user_args = ['-fstack-clash-protection']
public_includes = include_directories('sched/include', 'io/include', 'runtime/include')

core_sources = []
subdir('sched')
subdir('io')
subdir('runtime')

# Lazy binding would save every register on a fiber's stack at the first call of each function.
library_args = user_args + ['-fno-plt', '-fno-semantic-interposition']
# The runtime's threads never end, so dlclose must not unmap it.
library_link_args = ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions']
optional_library_kwargs = {
  'cpp_args': library_args,
  'link_args': library_link_args,
  'gnu_symbol_visibility': 'inlineshidden',
  'version': meson.project_version(),
  'soversion': soversion,
  'install_rpath': '$ORIGIN',
  'install': true,
}

as_one_file = get_option('whole_libraries') ? ['unity=on', 'unity_size=1000'] : []

core = library('weft-core', core_sources,
  include_directories: public_includes,
  dependencies: [threads, boost_context, liburing],
  cpp_args: library_args,
  link_args: library_link_args,
  override_options: as_one_file,
  gnu_symbol_visibility: 'inlineshidden',
  version: meson.project_version(),
  soversion: soversion,
  install: true)

weft_core_dep = declare_dependency(
  link_with: core,
  include_directories: public_includes,
  compile_args: user_args,
  dependencies: threads)

subdir('hooks')

installed_libraries = [core, hooks]

hooks_args = ['-DWEFT_HOOKS']
weft_dep = declare_dependency(link_with: hooks, compile_args: hooks_args, dependencies: weft_core_dep)

meson.override_dependency('weft-core', weft_core_dep)
meson.override_dependency('weft', weft_dep)

pkgconfig = import('pkgconfig')
pkgconfig.generate(core,
  description: 'Virtual threads for C++20, leaving libc alone',
  libraries: threads,
  extra_cflags: user_args)
pkgconfig.generate(hooks,
  description: 'Virtual threads for C++20, on which standard blocking calls park',
  requires: core,
  extra_cflags: hooks_args)

install_data('gdb/weft.py', install_dir: get_option('datadir') / 'weft/gdb')
# Where gdb looks for the library's script, if the two have the same prefix.
install_data('gdb/weft.py',
  rename: 'libweft-core.so.@0@-gdb.py'.format(meson.project_version()),
  install_dir: get_option('datadir') / 'gdb/auto-load' + get_option('prefix') / get_option('libdir'))

subdir('tls')
subdir('http')
subdir('inspect')
subdir('cmake')

# A target that depends on a library of both kinds builds only the shared one.
installed_archives = []
foreach installed : get_option('default_library') == 'both' ? installed_libraries : []
  installed_archives += installed.get_static_lib()
endforeach

if not meson.is_subproject()
  subdir('samples')
  subdir('bench')
  subdir('tests')
endif
