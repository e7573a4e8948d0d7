on_x86 = host_machine.cpu_family() == 'x86_64'
condition_version = on_x86 ? 'GLIBC_2.3.2' : 'GLIBC_2.17'
versions = configure_file(
  input: 'versions.map.in',
  output: 'versions.map',
  configuration: {'CONDITION_VERSION': condition_version})

hooks_sources = files(
  'src/base/clock_limit.cpp',
  'src/base/interruption.cpp',
  'src/base/libc.cpp',
  'src/base/unsafe_places.cpp',
  'src/io/blocked_call.cpp',
  'src/io/close.cpp',
  'src/io/connect_accept.cpp',
  'src/io/file_gate.cpp',
  'src/io/files.cpp',
  'src/io/fortified.cpp',
  'src/io/lookup.cpp',
  'src/io/poll.cpp',
  'src/io/read_write.cpp',
  'src/io/send_receive.cpp',
  'src/io/socket_transfer.cpp',
  'src/io/stdio.cpp',
  'src/io/stdio_lock.cpp',
  'src/io/stream_transfer.cpp',
  'src/start.cpp',
  'src/sync/barrier.cpp',
  'src/sync/c11_threads.cpp',
  'src/sync/condition.cpp',
  'src/sync/futex.cpp',
  'src/sync/kernel_mutex.cpp',
  'src/sync/mutex.cpp',
  'src/sync/once.cpp',
  'src/sync/parking_lot.cpp',
  'src/sync/rwlock.cpp',
  'src/sync/semaphore.cpp',
  'src/sync/spin_lock.cpp',
  'src/syscall.cpp',
  'src/thread/create.cpp',
  'src/thread/join.cpp',
  'src/thread/process.cpp',
  'src/thread/signal_mask.cpp',
  'src/thread/sleep.cpp',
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
