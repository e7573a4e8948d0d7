to_prefix = []
foreach part : get_option('libdir').split('/')
  to_prefix += '..'
endforeach

foreach name : ['weft-config.cmake', 'weft-config-version.cmake']
  configure_file(input: name + '.in', output: name,
    configuration: {
      'VERSION': meson.project_version(),
      'SOVERSION': soversion,
      'INCLUDEDIR_FROM_LIBDIR': '/'.join(to_prefix) / get_option('includedir'),
      'USER_ARGS': ';'.join(user_args),
      'HOOKS_ARGS': ';'.join(hooks_args),
    },
    install_dir: get_option('libdir') / 'cmake/weft')
endforeach
install_data('weft-keep-hooks.cmake', install_dir: get_option('libdir') / 'cmake/weft')
