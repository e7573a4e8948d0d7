cli11 = dependency('CLI11', required: get_option('samples'), include_type: 'system')
if not cli11.found()
  subdir_done()
endif

hello = executable('hello', 'hello/main.cpp', dependencies: weft_dep)

health_check = executable('health-check',
  'health-check/demo.cpp',
  'health-check/main.cpp',
  'health-check/options.cpp',
  'health-check/report.cpp',
  'health-check/round.cpp',
  'health-check/targets.cpp',
  dependencies: [weft_dep, cli11])
