http_needs = [
  dependency('boost', version: '>=1.74', required: get_option('http'), include_type: 'system', disabler: true),
  dependency('nlohmann_json', required: get_option('http'), include_type: 'system', disabler: true),
]
assert(not (get_option('http').enabled() and is_disabler(weft_tls_dep)), 'The option http needs the option tls')
if is_disabler(weft_tls_dep) or is_disabler(http_needs[0]) or is_disabler(http_needs[1])
  weft_http_dep = disabler()
  subdir_done()
endif

# Both are headers only, and a user of this library needs neither.
http_headers = []
foreach need : http_needs
  http_headers += need.partial_dependency(compile_args: true, includes: true)
endforeach

http_includes = include_directories('include')
http = library('weft-http',
  'src/connection.cpp',
  'src/headers.cpp',
  'src/path_pattern.cpp',
  'src/percent_encoding.cpp',
  'src/probes.cpp',
  'src/request.cpp',
  'src/request_reader.cpp',
  'src/response.cpp',
  'src/response_writer.cpp',
  'src/router.cpp',
  'src/serve.cpp',
  'src/server.cpp',
  include_directories: http_includes,
  dependencies: [weft_tls_dep] + http_headers,
  override_options: as_one_file + ['debug=false'],
  # Beast 1.74 has assertions that a client's malformed chunks can fail.
  kwargs: optional_library_kwargs + {'cpp_args': library_args + ['-DBOOST_DISABLE_ASSERTS']})
install_subdir('include/weft', install_dir: get_option('includedir'))
installed_libraries += http

weft_http_dep = declare_dependency(link_with: http, include_directories: http_includes, dependencies: weft_tls_dep)
meson.override_dependency('weft-http', weft_http_dep)
pkgconfig.generate(http, description: 'An HTTP server for Weft', requires: tls)
