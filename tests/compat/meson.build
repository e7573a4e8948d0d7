# Other projects' libraries, each on std::thread and on virtual threads. See docs/compatibility.md.
wanted = get_option('compat')
if wanted.disabled()
  subdir_done()
endif

# By the name of the GoogleTest suite, whose source is that name in lower case.
compat_needs = {
  'Abseil': ['absl_base', 'absl_synchronization', 'absl_time'],
  'Asio': ['boost'],
  'Grpc': ['grpc++'],
  'Lmdb': ['lmdb'],
  'Mongo': ['libmongoc-1.0'],
  'OpenMp': ['openmp'],
  'Python': ['python3-embed'],
  'RocksDb': ['rocksdb'],
  'Spdlog': ['spdlog'],
}

compat_suites = []
compat_sources = []
compat_libraries = []
compat_args = []
foreach name, needs : compat_needs
  found = []
  foreach need : needs
    library = dependency(need, required: wanted, include_type: 'system')
    found += library.found() ? [library] : []
  endforeach
  if found.length() < needs.length()
    continue
  endif
  compat_suites += name
  compat_sources += name.to_lower() + '_test.cpp'
  compat_libraries += found
  if name == 'Python'
    compat_args += '-DPYTHON_HOME="@0@"'.format(found[0].get_variable(pkgconfig: 'prefix'))
  endif
endforeach

# One program, so that a unity build parses the common headers once.
compat = executable('compat-tests', compat_sources,
  dependencies: [weft_dep, support] + compat_libraries,
  cpp_args: compat_args,
  override_options: quickly + ['debug=false'],
  build_by_default: false)

# A process for each library, so that one's crash does not hide the others' results.
foreach name : compat_suites
  server = name == 'Mongo' ? python + [files('with_mongod.py')] : []
  foreach run, settings : {
    '1': {'WEFT_CARRIERS': '1'},
    '2': {'WEFT_CARRIERS': '2'},
    'preempted': {'WEFT_CARRIERS': '2'} + frequent_preemption,
  }
    test('-'.join('compat', name.to_lower(), run), env_program,
      args: server + [compat, '--gtest_filter=@0@.*'.format(name)],
      suite: 'compat',
      env: environment + settings,
      timeout: 600)
  endforeach
endforeach
