openssl = dependency('openssl', version: '>=3.0', required: get_option('tls'), include_type: 'system')
if not openssl.found()
  weft_tls_dep = disabler()
  subdir_done()
endif

tls_includes = include_directories('include')
tls = library('weft-tls',
  'src/tls_context.cpp',
  'src/tls_error.cpp',
  'src/tls_session.cpp',
  'src/tls_stream.cpp',
  'src/tls_wire.cpp',
  include_directories: tls_includes,
  dependencies: [weft_core_dep, openssl],
  kwargs: optional_library_kwargs)
install_subdir('include/weft', install_dir: get_option('includedir'))
installed_libraries += tls

weft_tls_dep = declare_dependency(link_with: tls, include_directories: tls_includes, dependencies: weft_core_dep)
meson.override_dependency('weft-tls', weft_tls_dep)
pkgconfig.generate(tls, description: 'TLS streams for Weft', requires: core)
