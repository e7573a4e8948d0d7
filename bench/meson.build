google_benchmark = dependency('benchmark', required: get_option('benchmarks'), include_type: 'system')
if not google_benchmark.found()
  subdir_done()
endif

executable('hot-paths', 'hot_paths.cpp', dependencies: [weft_dep, google_benchmark])
executable('workloads', 'workloads.cpp', dependencies: weft_dep, include_directories: '..')
executable('stuck-carrier', 'stuck_carrier.cpp', dependencies: weft_dep)
executable('executors', 'executors.cpp', dependencies: weft_dep, include_directories: '..')
executable('hooks', 'hooks.cpp', dependencies: weft_dep)
executable('rest-on-threads', 'rest_on_threads.cpp', dependencies: rest_handlers, override_options: heavy)
executable('tenants', 'tenants.cpp', dependencies: weft_dep, include_directories: '..')
executable('query-on-threads', 'query_on_threads.cpp', dependencies: [weft_dep, query_parts], override_options: heavy)
executable('dump', 'dump.cpp', dependencies: weft_dep)
