gtest = dependency('gtest', required: get_option('tests'), include_type: 'system')
emulated = meson.is_cross_build()
seccomp = emulated ? declare_dependency() : dependency('libseccomp', required: get_option('tests'), include_type: 'system')
if not gtest.found() or not seccomp.found()
  subdir_done()
endif

# Unoptimised tests compile in half the time.
quickly = ['optimization=0']
# Across a switch or a hooked call, only an optimiser keeps what it takes for the OS thread's own.
optimised = ['optimization=2']
support_library = static_library('support',
  'support/allocation_check.cpp', 'support/frequent_preemption.cpp', 'support/harness.cpp', 'support/hogs.cpp',
  include_directories: '..',
  dependencies: [weft_core_dep.partial_dependency(compile_args: true, includes: true), gtest],
  build_by_default: false)
support = declare_dependency(
  link_whole: support_library,
  include_directories: ['.', '..'],
  dependencies: [weft_core_dep, gtest])

# Tests run as the machine is, which is with io_uring if it allows that, and with it refused.
without_io_uring = executable('without-io-uring', 'support/without_io_uring.cpp',
  dependencies: emulated ? disabler() : seccomp, override_options: 'b_sanitize=none', build_by_default: false)
modes = {'auto': [], 'refused': [without_io_uring]}
# Under a sanitizer, where a run costs most, a suite has one run at each number of carriers.
sanitized = get_option('b_sanitize') != 'none'
one_mode = {'1': ['auto'], '2': ['refused'], '8': ['auto']}
env_program = find_program('env')

environment = {
  'WEFT_IO': 'auto',
  'TSAN_OPTIONS': 'halt_on_error=1:atexit_sleep_ms=0',
  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
}

emulated_environment = {'WEFT_CARRIERS': '2', 'WEFT_TEST_EMULATED': '1'}

subdir('context')

waiting_module = shared_module('waiting', 'hooks/waiting_module.cpp', build_by_default: false)

calling_module = shared_module('calling', 'process/calling_module.cpp', build_by_default: false)

failing_malloc = shared_library('failing-malloc', 'process/failing_malloc.cpp', build_by_default: false)

# Only without the hooks does TSan check the orders of the runtime's own atomics.
either_library = get_option('b_sanitize') == 'thread' ? weft_core_dep : weft_dep
# A suite runs at each number of 'carriers', by default 1, 2 and 8. If its subject is 'io', it does
# so in both modes. The others, which touch a socket here and there at most, are also run once with
# io_uring refused. Those that lean on the insides of 'libc' are run on a current glibc too.
suites = {
  'sched': {'library': weft_core_dep, 'sources': [
    'sched/channel_test.cpp',
    'sched/coordination_test.cpp',
    'sched/fiber_state_test.cpp',
    'sched/select_test.cpp',
    'sched/spare_carrier_test.cpp',
    'sched/wake_race_test.cpp',
  ]},
  'carriers': {
    'sources': ['sched/fairness_test.cpp', 'sched/migration_test.cpp', 'sched/poller_move_test.cpp', 'support/no_spare_carriers.cpp'],
    'options': optimised,
  },
  'preemption': {
    'libc': true,
    'library': weft_dep,
    'sources': ['sched/preemption_test.cpp', 'sched/spare_carrier_test.cpp'],
    'options': optimised,
    'carriers': ['1', '2'],
  },
  'systems': {'libc': true, 'sources': ['context/other_systems_test.cpp'], 'exports_functions': true, 'carriers': ['2']},
  'io': {'io': true, 'sources': [
    'io/file_test.cpp',
    'io/lookup_test.cpp',
    'io/socket_fault_test.cpp',
    'io/socket_kinds_test.cpp',
    'io/tcp_test.cpp',
    'io/waiting_test.cpp',
  ]},
  'streams': {
    'io': true,
    'sources': [
      'streams/beast_test.cpp',
      'streams/http_router_test.cpp',
      'streams/http_server_test.cpp',
      'streams/stream_test.cpp',
      'streams/tls_test.cpp',
      'streams/when_readable_test.cpp',
    ],
    'needs': [weft_http_dep, boost_headers],
    'options': quickly + ['debug=false'],
  },
  'runtime': {'sources': [
    'runtime/cancellation_test.cpp',
    'runtime/cron_test.cpp',
    'runtime/executor_model_test.cpp',
    'runtime/executor_test.cpp',
    'runtime/future_test.cpp',
    'runtime/job_test.cpp',
    'runtime/rate_limiter_test.cpp',
    'runtime/resource_pool_test.cpp',
    'runtime/scheduled_executor_test.cpp',
    'runtime/scope_test.cpp',
    'runtime/test_clock_test.cpp',
    'runtime/thread_test.cpp',
    'runtime/time_test.cpp',
    'runtime/with_timeout_test.cpp',
  ]},
  'tenants': {'sources': [
    'runtime/admission_test.cpp',
    'runtime/completion_queue_test.cpp',
    'runtime/quota_test.cpp',
    'runtime/tenant_test.cpp',
  ]},
  'diagnosis': {
    'sources': ['diagnosis/dump_test.cpp', 'diagnosis/figures_test.cpp', 'diagnosis/stall_test.cpp', 'diagnosis/standard_locks_test.cpp', 'support/no_spare_carriers.cpp'],
    'needs': [weft_inspect_dep, inspect_needs['nlohmann_json']],
  },
  'conformance': {'io': true, 'libc': true, 'library': weft_dep, 'options': optimised, 'sources': [
    'hooks/file_conformance_test.cpp',
    'hooks/file_limits_test.cpp',
    'hooks/poll_conformance_test.cpp',
    'hooks/socket_conformance_test.cpp',
    'hooks/stage.cpp',
    'hooks/system_conformance_test.cpp',
    'hooks/thread_conformance_test.cpp',
    'hooks/transfer_conformance_test.cpp',
  ]},
  'parking': {
    'io': true,
    'libc': true,
    'library': weft_dep,
    'sources': ['hooks/early_wake_test.cpp', 'hooks/interruption_test.cpp', 'hooks/parking_test.cpp', 'hooks/stage.cpp', 'hooks/wait_cases.cpp', 'support/no_spare_carriers.cpp'],
    'options': optimised,
    # The sanitizers do not know the fortified calls.
    'args': sanitized ? [] : ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2'],
  },
  'hooks': {
    'io': true,
    'libc': true,
    'library': weft_dep,
    'options': optimised,
    'sources': [
      'hooks/descriptor_fault_test.cpp',
      'hooks/exclusion_test.cpp',
      'hooks/inherited_mask_test.cpp',
      'hooks/inherited_name_test.cpp',
      'hooks/known_descriptor_test.cpp',
      'hooks/process_test.cpp',
      'hooks/signal_handler_test.cpp',
    ],
    'args': ['-DWAITING_MODULE="@0@"'.format(waiting_module.full_path())],
  },
  'libuv': {
    'library': weft_dep,
    'sources': ['hooks/libuv_test.cpp'],
    'needs': [dependency('libuv', required: false, disabler: true, include_type: 'system')],
    'carriers': ['2'],
  },
  'files': {
    'io': true,
    'libc': true,
    'library': weft_dep,
    'options': optimised,
    'sources': ['hooks/file_route_test.cpp', 'hooks/stdio_test.cpp'],
    'carriers': ['1', '2'],
  },
  'process': {'libc': true, 'sources': [
    'process/exit_test.cpp',
    'process/stack_test.cpp',
  ]},
  'exit': {'io': true, 'libc': true, 'library': weft_dep, 'sources': ['process/exit_lines_test.cpp'], 'carriers': ['1', '2']},
  'loader': {
    'libc': true,
    'sources': ['process/loader_test.cpp', 'support/no_spare_carriers.cpp'],
    'args': ['-DCALLING_MODULE="@0@"'.format(calling_module.full_path())],
    'exports_functions': true,
  },
  'hibernation': {'libc': true, 'sources': ['process/hibernation_test.cpp']},
  'emulator': {'sources': ['process/emulator_test.cpp'], 'carriers': ['2']},
  'failures': {
    'io': true,
    'libc': true,
    'sources': ['process/injected_failure_test.cpp'],
    'needs': [liburing, declare_dependency(link_with: failing_malloc)],
    'exports_functions': true,
    'carriers': ['1', '2'],
  },
  # Most of these choose their own number of carriers.
  'start': {
    'libc': true,
    'sources': [
      'process/burst_memory_test.cpp',
      'process/fork_first_test.cpp',
      'process/os_threads_test.cpp',
      'process/start_test.cpp',
      'process/wall_clock_test.cpp',
    ],
    'carriers': ['2'],
  },
}

# qemu-user has no seccomp, and reports success for advice that it ignores.
if emulated
  foreach name : ['sched', 'carriers', 'runtime', 'tenants', 'emulator']
    suite = suites[name]
    test(name, executable(name + '-tests', suite['sources'],
        dependencies: [weft_core_dep, support],
        cpp_args: suite.get('args', []),
        override_options: suite.get('options', quickly)),
      suite: 'emulated',
      env: emulated_environment,
      timeout: 900)
  endforeach
  subdir_done()
endif

compiled_tests = [without_io_uring, calling_module, waiting_module] + context_programs
foreach name, suite : suites
  program = executable(name + '-tests', suite['sources'],
    dependencies: [suite.get('library', either_library), support, seccomp] + suite.get('needs', []),
    cpp_args: suite.get('args', []),
    override_options: suite.get('options', quickly),
    export_dynamic: suite.get('exports_functions', false),
    build_by_default: false)
  compiled_tests += is_disabler(program) ? [] : [program]
  # gdb would fail this by stopping at the signal, before the program's end.
  if name == 'preemption' and not sanitized
    test('preemption-under-gdb', env_program,
      args: ['gdb', '-nx', '-batch', '-readnever', '-return-child-result', '-ex', 'run', '--args', program,
        '--gtest_filter=Preemption.KeepsAPinnedThreadOnItsCarrier'],
      suite: name,
      timeout: 600)
  endif
  if name in ['process', 'exit', 'hooks', 'conformance'] and not sanitized
    test(name + '-without-root', program,
      suite: name,
      env: environment + {'WEFT_CARRIERS': '2', 'WEFT_TEST_DROP_ROOT': '1'},
      workdir: '/var/tmp',
      depends: waiting_module,
      timeout: 600)
  endif
  foreach carriers : suite.get('carriers', ['1', '2', '8'])
    chosen = suite.get('io', false) or carriers == '2' ? modes.keys() : ['auto']
    foreach mode : sanitized and 'carriers' not in suite ? one_mode[carriers] : chosen
      test('-'.join(name, carriers, mode), env_program,
        args: modes[mode] + [program],
        suite: [name] + (suite.get('libc', false) ? ['libc'] : []),
        env: environment + {'WEFT_CARRIERS': carriers},
        depends: [calling_module, waiting_module],
        timeout: 600)
    endforeach
  endforeach
endforeach

# The shared library does not export these.
hidden_parts = get_option('default_library') == 'static' ? [] : ['../sched/src/base/cpu_budget.cpp', '../sched/src/time/timer_wheel.cpp']
unit = executable('unit-tests',
  'unit/cpu_budget_test.cpp',
  'unit/run_ring_test.cpp',
  'unit/timer_wheel_test.cpp',
  hidden_parts,
  dependencies: support,
  override_options: quickly,
  build_by_default: false)
test('unit', unit, timeout: 600)

stress = executable('stress',
  'stress/coordination_scenes.cpp',
  'stress/io_scenes.cpp',
  'stress/main.cpp',
  'stress/task_scenes.cpp',
  'support/frequent_preemption.cpp',
  include_directories: '..',
  dependencies: weft_dep,
  export_dynamic: true,
  build_by_default: false)
foreach carriers : ['1', '2', '8']
  foreach mode : sanitized ? one_mode[carriers] : modes.keys()
    test('-'.join('stress', carriers, mode), env_program,
      args: modes[mode] + [stress, sanitized ? '8' : '4', carriers],
      suite: 'stress',
      env: environment + {'WEFT_CARRIERS': carriers},
      timeout: 600)
  endforeach
endforeach

frequent_preemption = {'WEFT_TEST_PREEMPT_NS': '5000'}
foreach carriers : sanitized ? [] : ['1', '2']
  test('stress-preempted-' + carriers, stress,
    args: ['4', carriers],
    suite: 'stress',
    env: environment + frequent_preemption + {'WEFT_CARRIERS': carriers},
    timeout: 600)
endforeach

# See scripts/fuzz.
executable('fuzz-parsers', 'fuzz/parsers.cpp',
  include_directories: '..',
  dependencies: weft_inspect_dep,
  link_args: '-fsanitize=fuzzer',
  build_by_default: false)

client_libraries = []
foreach name : ['libpq', 'hiredis', 'libcurl', 'openssl']
  client_libraries += dependency(name, required: get_option('tests'), include_type: 'system', disabler: true)
endforeach
clients = executable('clients-tests', 'clients/clients_test.cpp',
  dependencies: [weft_dep, support] + client_libraries,
  override_options: quickly,
  build_by_default: false)

python = [find_program('python3').full_path(), '-B']
foreach mode, wrapper : modes
  test('clients-' + mode, env_program,
    args: python + [files('programs/with_servers.py')] + wrapper + [clients],
    suite: 'clients',
    env: environment + {'WEFT_CARRIERS': '1'},
    priority: 1,
    timeout: 600)
endforeach

# What the tests above need, which is none of the samples.
alias_target('compiled-tests', compiled_tests + [unit, stress, clients])

subdir('compat')

# These run whole programs as users would.
if is_disabler(health_check) or is_disabler(rest_service) or is_disabler(uv_loop) or is_disabler(weft_top)
  subdir_done()
endif
programs = {
  'BUILD': meson.project_build_root(),
  'GATEWAY': gateway.full_path(),
  'HEALTH_CHECK': health_check.full_path(),
  'QUERY_SERVER': query_server.full_path(),
  'REST_SERVICE': rest_service.full_path(),
  'TCP_PROXY': tcp_proxy.full_path(),
  'UV_LOOP': uv_loop.full_path(),
  'WITHOUT_IO_URING': without_io_uring.full_path(),
}
foreach name : ['gateway', 'health_check', 'inspection', 'query_server', 'rest_service', 'tcp_proxy', 'uv_loop']
  foreach mode, wrapper : modes
    test(name + '-' + mode, env_program,
      args: wrapper + python + ['-m', 'unittest', '-v', name + '_test'],
      suite: 'programs',
      workdir: meson.current_source_dir() / 'programs',
      env: environment + programs,
      depends: [installed_libraries, installed_archives, weft_top, gateway, health_check, query_server, rest_service, tcp_proxy, uv_loop],
      priority: 1,
      timeout: 600)
  endforeach
endforeach

foreach mode, wrapper : node.found() and not is_disabler(node_addon) ? modes : {}
  test('node_addon-' + mode, env_program,
    args: wrapper + python + ['-m', 'unittest', '-v', 'node_addon_test'],
    suite: 'programs',
    workdir: meson.current_source_dir() / 'programs',
    env: environment + programs,
    depends: [node_addon, hooks],
    timeout: 600)
endforeach

# These mostly run a compiler. Where it matters, they run what they have built in both modes.
foreach name : ['cmake', 'install', 'linking', 'models', 'packaging', 'symbols', 'valgrind']
  test(name, env_program,
    args: python + ['-m', 'unittest', '-v', name + '_test'],
    suite: 'programs',
    workdir: meson.current_source_dir() / 'programs',
    env: environment + programs,
    depends: [installed_libraries, installed_archives, weft_top, without_io_uring],
    priority: 2,
    timeout: 1200)
endforeach
