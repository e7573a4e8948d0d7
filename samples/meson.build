needs = {}
foreach name : ['CLI11', 'libpq', 'sqlite3', 'nlohmann_json']
  needs += {name: dependency(name, required: get_option('samples'), include_type: 'system', disabler: true)}
endforeach
if not get_option('samples').disabled() and is_disabler(weft_tls_dep)
  assert(get_option('samples').auto(), 'The samples need the option tls')
endif

# Debugging information doubles the time that Beast and the JSON library take to compile.
heavy = ['debug=false']

executable('hello', 'hello/main.cpp', dependencies: [weft_dep, needs['CLI11']])

tcp_proxy = executable('tcp-proxy', 'tcp-proxy/main.cpp',
  dependencies: [weft_dep, needs['CLI11']],
  override_options: heavy)

health_check = executable('health-check',
  'health-check/demo.cpp',
  'health-check/http_probe.cpp',
  'health-check/main.cpp',
  'health-check/options.cpp',
  'health-check/probe.cpp',
  'health-check/report.cpp',
  'health-check/round.cpp',
  'health-check/target.cpp',
  'health-check/targets.cpp',
  dependencies: [weft_dep, weft_tls_dep, boost_headers, needs['CLI11']],
  override_options: heavy)

# A benchmark runs the same handlers on OS threads.
rest_needs = [weft_core_dep, boost_headers, needs['libpq'], needs['sqlite3'], needs['nlohmann_json']]
rest_handlers = declare_dependency(
  link_with: static_library('rest-handlers',
    'rest-service/handlers.cpp',
    'rest-service/item_store.cpp',
    'rest-service/postgres.cpp',
    'rest-service/sqlite.cpp',
    dependencies: rest_needs,
    override_options: heavy),
  include_directories: 'rest-service',
  dependencies: rest_needs)

rest_service = executable('rest-service',
  'rest-service/connection.cpp',
  'rest-service/main.cpp',
  'rest-service/options.cpp',
  'rest-service/server.cpp',
  dependencies: [weft_dep, weft_tls_dep, rest_handlers, needs['CLI11']],
  override_options: heavy)
