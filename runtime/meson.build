core_sources += files(
  'src/blocking.cpp',
  'src/completion.cpp',
  'src/completion_ref.cpp',
  'src/error_report.cpp',
  'src/executor.cpp',
  'src/executor_core.cpp',
  'src/executor_service.cpp',
  'src/executor_task.cpp',
  'src/periodic_schedule.cpp',
  'src/process_end.cpp',
  'src/runtime.cpp',
  'src/scheduled_executor.cpp',
  'src/settings.cpp',
  'src/task.cpp',
  'src/task_memory.cpp',
  'src/test_clock.cpp',
  'src/this_thread.cpp',
  'src/virtual_thread.cpp',
)

install_subdir('include/weft', install_dir: get_option('includedir'))
