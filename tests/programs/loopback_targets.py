"""Loopback ports for the health checker to probe."""

import resource
import socket


class LoopbackTargets:
    """Makes ports that accept, refuse or never answer, and closes them all on exit."""

    def __enter__(self):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        self._sockets = []
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            each.close()

    def _bound(self):
        server = socket.socket()
        self._sockets.append(server)
        server.bind(("127.0.0.1", 0))
        return server, "127.0.0.1:%d" % server.getsockname()[1]

    def up(self):
        """The kernel completes the connections, so nobody has to accept them."""
        server, address = self._bound()
        server.listen(128)
        return address

    def refusing(self):
        return self._bound()[1]

    def silent(self):
        """Its queue is full, so the kernel ignores further requests."""
        server, address = self._bound()
        server.listen(0)
        self._sockets.append(socket.create_connection(server.getsockname()))
        return address

    def fleet(self, count):
        """Every tenth never answers."""
        return [self.silent() if i % 10 == 0 else self.up() for i in range(count)]
