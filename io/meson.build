core_sources += files(
  'src/call_batch.cpp',
  'src/child_exit.cpp',
  'src/epoll_set.cpp',
  'src/file_access.cpp',
  'src/file_call.cpp',
  'src/file_queue.cpp',
  'src/foreign_descriptor.cpp',
  'src/host_port.cpp',
  'src/poller.cpp',
  'src/reactor.cpp',
  'src/readiness.cpp',
  'src/resolver.cpp',
  'src/ring.cpp',
  'src/socket.cpp',
  'src/socket_address.cpp',
  'src/storage.cpp',
  'src/tcp_listener.cpp',
  'src/tcp_stream.cpp',
  'src/unblocker.cpp',
  'src/watcher.cpp',
)

install_subdir('include/weft', install_dir: get_option('includedir'))
