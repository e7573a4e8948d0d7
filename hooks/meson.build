on_x86 = host_machine.cpu_family() == 'x86_64'
condition_version = on_x86 ? 'GLIBC_2.3.2' : 'GLIBC_2.17'
versions = configure_file(
  input: 'versions.map.in',
  output: 'versions.map',
  configuration: {'CONDITION_VERSION': condition_version})

hooks_sources = files(
  'src/barrier.cpp',
  'src/blocked_call.cpp',
  'src/c11_threads.cpp',
  'src/clock_limit.cpp',
  'src/close.cpp',
  'src/condition.cpp',
  'src/connect_accept.cpp',
  'src/file_gate.cpp',
  'src/files.cpp',
  'src/fortified.cpp',
  'src/futex.cpp',
  'src/join.cpp',
  'src/keys.cpp',
  'src/libc.cpp',
  'src/lookup.cpp',
  'src/mutex.cpp',
  'src/once.cpp',
  'src/parking_lot.cpp',
  'src/poll.cpp',
  'src/process.cpp',
  'src/read_write.cpp',
  'src/rwlock.cpp',
  'src/semaphore.cpp',
  'src/send_receive.cpp',
  'src/signal_mask.cpp',
  'src/sleep.cpp',
  'src/socket_transfer.cpp',
  'src/start.cpp',
  'src/stdio.cpp',
  'src/stream_transfer.cpp',
  'src/unsafe_places.cpp',
)

hooks = library('weft', hooks_sources,
  include_directories: '..',
  dependencies: weft_core_dep,
  cpp_args: library_args + [
    '-DWEFT_CONDITION_VERSION="@0@"'.format(condition_version),
    # Each would rename the functions that this defines.
    '-U_FILE_OFFSET_BITS',
    '-U_FORTIFY_SOURCE',
    # Hooks run before a sanitizer has set itself up, and inside it.
    '-fno-sanitize=all',
  ],
  link_args: library_link_args + ['-Wl,--version-script=' + meson.current_build_dir() / 'versions.map'],
  link_depends: versions,
  # Some hooks must end in a jump, and their other names are given in assembly. As one object, an
  # archive gives a program all of them or none.
  override_options: ['optimization=2', 'b_lto=false'] +
    (get_option('default_library') == 'shared' ? as_one_file : ['unity=on', 'unity_size=1000']),
  gnu_symbol_visibility: 'inlineshidden',
  version: meson.project_version(),
  soversion: soversion,
  install_rpath: '$ORIGIN',
  install: true)
