core_sources += files(
  'src/call_batch.cpp',
  'src/epoll_set.cpp',
  'src/host_port.cpp',
  'src/poller.cpp',
  'src/reactor.cpp',
  'src/readiness.cpp',
  'src/resolver.cpp',
  'src/ring.cpp',
  'src/socket.cpp',
  'src/socket_address.cpp',
  'src/tcp_listener.cpp',
  'src/tcp_stream.cpp',
  'src/unblocker.cpp',
  'src/watcher.cpp',
)

install_subdir('include/weft', install_dir: get_option('includedir'))
