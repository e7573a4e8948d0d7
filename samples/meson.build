boost_headers = dependency('boost', version: '>=1.74', required: get_option('samples'), include_type: 'system', disabler: true)
needs = {}
foreach name : ['CLI11', 'libpq', 'sqlite3', 'nlohmann_json', 'libuv']
  needs += {name: dependency(name, required: get_option('samples'), include_type: 'system', disabler: true)}
endforeach
if not get_option('samples').disabled() and is_disabler(weft_http_dep)
  assert(get_option('samples').auto(), 'The samples need the options tls and http')
endif

# Debugging information doubles the time that Beast and the JSON library take to compile.
heavy = ['debug=false']

durations = declare_dependency(
  link_with: static_library('durations', 'common/durations.cpp', dependencies: weft_core_dep, build_by_default: false),
  include_directories: '.',
  dependencies: needs['CLI11'])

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
  dependencies: [weft_dep, weft_tls_dep, boost_headers, durations],
  override_options: heavy)

uv_loop = executable('uv-loop', 'uv-loop/main.cpp', dependencies: [weft_dep, needs['libuv']])

server_options = declare_dependency(
  link_with: static_library('server-options', 'common/server_options.cpp',
    dependencies: [weft_http_dep, durations],
    override_options: heavy),
  dependencies: [weft_http_dep, durations])

gateway = executable('gateway',
  'gateway/backend.cpp',
  'gateway/forwarding.cpp',
  'gateway/gateway.cpp',
  'gateway/main.cpp',
  'gateway/options.cpp',
  'gateway/upstream.cpp',
  dependencies: [weft_dep, server_options, boost_headers],
  # Beast 1.74 has assertions that a backend's malformed chunks can fail.
  cpp_args: '-DBOOST_DISABLE_ASSERTS',
  override_options: heavy)

# Benchmarks use the parts of the two services with OS threads in place of virtual ones.
rest_needs = [server_options, needs['nlohmann_json'], needs['libpq'], needs['sqlite3']]
rest_handlers = declare_dependency(
  link_with: static_library('rest-handlers',
    'rest-service/handlers.cpp',
    'rest-service/item_store.cpp',
    'rest-service/postgres.cpp',
    'rest-service/sqlite.cpp',
    dependencies: rest_needs,
    override_options: heavy),
  dependencies: rest_needs)

rest_service = executable('rest-service', 'rest-service/main.cpp', 'rest-service/options.cpp',
  dependencies: [weft_dep, rest_handlers],
  override_options: heavy)

# The query server and the Node.js addon share these.
sqlite_needs = [weft_core_dep, boost_headers, needs['nlohmann_json'], needs['sqlite3']]
query_sqlite = declare_dependency(
  link_with: static_library('query-sqlite',
    'query-server/catalogue.cpp',
    'query-server/connection_budget.cpp',
    'query-server/read_only_database.cpp',
    'query-server/sqlite_memory.cpp',
    dependencies: sqlite_needs,
    override_options: heavy),
  include_directories: '.',
  dependencies: sqlite_needs)

query_needs = [server_options, query_sqlite]
query_parts = declare_dependency(
  link_with: static_library('query-parts',
    'query-server/options.cpp',
    'query-server/routes.cpp',
    dependencies: query_needs,
    override_options: heavy),
  dependencies: query_needs)

query_server = executable('query-server', 'query-server/main.cpp',
  dependencies: [weft_dep, query_parts],
  override_options: heavy)

subdir('node-addon')
