google_benchmark = dependency('benchmark', required: get_option('benchmarks'), include_type: 'system')
if not google_benchmark.found()
  subdir_done()
endif

executable('hot-paths', 'hot_paths.cpp', dependencies: [weft_dep, google_benchmark])
executable('workloads', 'workloads.cpp', dependencies: weft_dep, include_directories: '..')
executable('stuck-carrier', 'stuck_carrier.cpp', dependencies: weft_dep)
executable('executors', 'executors.cpp', dependencies: weft_dep, include_directories: '..')
executable('hooks', 'hooks.cpp', dependencies: weft_dep)
executable('rest-on-threads', 'rest_on_threads.cpp', dependencies: [rest_handlers, boost_headers], override_options: heavy)
executable('http-server', 'http_server.cpp', dependencies: [weft_dep, weft_http_dep])
executable('tenants', 'tenants.cpp', dependencies: weft_dep, include_directories: '..')
executable('query-on-threads', 'query_on_threads.cpp', dependencies: [weft_dep, query_parts], override_options: heavy)
executable('dump', 'dump.cpp', dependencies: weft_dep)
executable('epoll-loop', 'epoll_loop.cpp')
executable('scaling', 'scaling.cpp', dependencies: weft_dep, include_directories: '..')
thread_memory = executable('thread-memory', 'thread_memory.cpp', dependencies: weft_dep, include_directories: '..')
executable('thread-memory-large', 'large_variable.cpp',
  objects: thread_memory.extract_all_objects(recursive: false), dependencies: weft_dep)

everyday_work = static_library('everyday-work',
  'everyday_work/files.cpp',
  'everyday_work/locks.cpp',
  'everyday_work/main.cpp',
  'everyday_work/queues.cpp',
  'everyday_work/sockets.cpp',
  'everyday_work/tasks.cpp',
  'everyday_work/tls.cpp',
  dependencies: [weft_tls_dep, openssl], include_directories: '..', cpp_args: '-g1')
executable('everyday-virtual', 'everyday_work/on_virtual_threads.cpp',
  link_whole: everyday_work, dependencies: [weft_dep, weft_tls_dep, openssl])
executable('everyday-os', 'everyday_work/on_os_threads.cpp', link_whole: everyday_work, dependencies: [weft_tls_dep, openssl])
executable('growth', 'growth.cpp', dependencies: weft_dep)
# It reads counters that the shared library does not export.
executable('contention', 'contention.cpp',
  objects: core.extract_all_objects(recursive: false),
  include_directories: ['..', public_includes],
  dependencies: [threads, boost_context, liburing])
