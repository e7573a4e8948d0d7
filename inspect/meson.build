inspect_needs = {}
foreach name : ['nlohmann_json', 'CLI11', 'ncursesw']
  inspect_needs += {name: dependency(name, required: get_option('inspect'), include_type: 'system', disabler: true)}
endforeach

# Debugging information doubles the time that the JSON library takes to compile.
inspect_includes = include_directories('include')
inspect = library('weft-inspect', 'src/documents.cpp', 'src/inspector.cpp', 'src/overview.cpp',
  include_directories: [inspect_includes, '..'],
  dependencies: [weft_core_dep, inspect_needs['nlohmann_json'].partial_dependency(compile_args: true, includes: true)],
  override_options: ['debug=false'],
  kwargs: optional_library_kwargs)
weft_inspect_dep = declare_dependency(link_with: inspect, include_directories: inspect_includes, dependencies: weft_core_dep)

weft_top = executable('weft-top', 'top/client.cpp', 'top/main.cpp', 'top/session.cpp', 'top/view.cpp',
  dependencies: [weft_inspect_dep] + [inspect_needs['nlohmann_json'], inspect_needs['CLI11'], inspect_needs['ncursesw']],
  override_options: ['debug=false', 'optimization=0'],
  install_rpath: get_option('prefix') / get_option('libdir'),
  install: true)

if not is_disabler(inspect)
  install_subdir('include/weft', install_dir: get_option('includedir'))
  installed_libraries += inspect
  meson.override_dependency('weft-inspect', weft_inspect_dep)
  pkgconfig.generate(inspect, description: 'JSON dumps and traces for Weft, and the socket for weft-top', requires: core)
endif
