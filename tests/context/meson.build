# The same tests in each way that a program can have Weft and an allocator. They are compiled once.

descriptors = cpp.get_supported_arguments('-mtls-dialect=gnu2')
late_modules = []
foreach kind, args : {
  'initial-exec': ['-ftls-model=initial-exec'],
  'dynamic': ['-DLARGE'] + cpp.get_supported_arguments('-mtls-dialect=trad'),
  'descriptors': descriptors,
  'large-descriptors': ['-DLARGE'] + descriptors,
}
  late_modules += shared_module('late-' + kind, 'late_module.cpp', cpp_args: args, build_by_default: false)
endforeach

context_objects = declare_dependency(
  link_whole: static_library('context',
    'hibernation_test.cpp',
    'identity_test.cpp',
    'keys_test.cpp',
    'memory_test.cpp',
    'thread_local_test.cpp',
    'whole_process_test.cpp',
    dependencies: support.partial_dependency(compile_args: true, includes: true),
    cpp_args: '-DMODULE_FOLDER="@0@"'.format(meson.current_build_dir()),
    override_options: optimised,
    build_by_default: false))
with_core = [context_objects, support]

hooked = executable('context-tests', 'with_hooks.cpp', dependencies: [weft_dep] + with_core, build_by_default: false)
if emulated
  test('context', hooked, suite: 'emulated', env: emulated_environment, depends: late_modules, timeout: 900)
  subdir_done()
endif

unhooked = executable('context-core-tests', dependencies: with_core, build_by_default: false)
context_programs = [late_modules, hooked, unhooked]
context_runs = {
  '1-auto': {'command': [hooked], 'carriers': '1'},
  '2-refused': {'command': [without_io_uring, hooked]},
  '8-auto': {'command': [hooked], 'carriers': '8'},
  'core': {'command': [unhooked]},
}

if not sanitized
  context_runs += {
    'jemalloc': {'command': ['LD_PRELOAD=libjemalloc.so.2', hooked]},
    'tcmalloc': {'command': ['LD_PRELOAD=libtcmalloc_minimal.so.4', hooked]},
  }

  # A plugin must link the shared library.
  if get_option('default_library') != 'static'
    plugin = shared_module('context-plugin', dependencies: with_core, build_by_default: false)
    host = executable('context-plugin-host', 'plugin_host.cpp',
      cpp_args: '-DPLUGIN="@0@"'.format(plugin.full_path()), build_by_default: false)
    context_programs += [plugin, host]
    context_runs += {
      'plugin': {'command': [host]},
      # Threads hibernate only if the C++ library has static TLS, and so came with the program.
      'plugin-in-cpp': {'command': ['LD_PRELOAD=libstdc++.so.6', host, '--gtest_filter=Hibernating.*']},
    }
  endif

  # Debian has this archive, and conda-forge has not.
  static_boost = dependency('boost', modules: 'context', static: true, required: false)
  if static_boost.found()
    # From the library's objects, since Meson would link an archive with the shared liburing.
    fully_static = executable('context-static-tests',
      objects: core.extract_all_objects(recursive: true),
      link_whole: support_library,
      dependencies: [context_objects, gtest, static_boost],
      link_args: ['-static', '-luring'],
      build_by_default: false)
    context_programs += fully_static
    context_runs += {'static': {'command': [fully_static]}}
  endif

  jemalloc = cpp.find_library('jemalloc_pic', static: true, required: get_option('tests'))
  if jemalloc.found()
    own_allocator = executable('context-own-allocator-tests',
      dependencies: with_core + jemalloc, link_args: '-Wl,-u,malloc', export_dynamic: true, build_by_default: false)
    context_programs += own_allocator
    context_runs += {'own-allocator': {'command': [own_allocator]}}
  endif
endif

foreach name, run : context_runs
  test('context-' + name, env_program,
    args: run['command'],
    suite: ['context', 'libc'],
    env: environment + {'WEFT_CARRIERS': run.get('carriers', '2')},
    depends: context_programs,
    timeout: 600)
endforeach
alias_target('context-programs', context_programs + [without_io_uring])
