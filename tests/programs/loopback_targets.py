"""Loopback ports for the health checker to probe."""

import socket
import threading

import servers


class LoopbackTargets:
    """Makes ports that accept, refuse or never answer, and closes them all on exit."""

    def __enter__(self):
        servers.raise_descriptor_limit()
        self._sockets = []
        self.requests = []
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            each.close()

    def _bound(self, kind=socket.SOCK_STREAM):
        server = socket.socket(type=kind)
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

    def refusing_udp(self):
        """It takes datagrams only from itself, so the kernel refuses all others."""
        server, address = self._bound(socket.SOCK_DGRAM)
        server.connect(server.getsockname())
        return address

    def silent(self):
        """Its queue is full, so the kernel ignores further requests."""
        server, address = self._bound()
        server.listen(0)
        self._sockets.append(socket.create_connection(server.getsockname()))
        return address

    def answering(self, answer):
        """It takes one request, and gives these bytes."""
        server, address = self._bound()
        server.listen()

        def serve():
            client = server.accept()[0]
            self._sockets.append(client)
            self.requests.append(client.recv(4096))
            client.sendall(answer)

        threading.Thread(target=serve, daemon=True).start()
        return address

    def udp(self, answering):
        """It answers the datagram with that number, if there is one."""
        server, address = self._bound(socket.SOCK_DGRAM)

        def serve():
            for _ in range(answering):
                request, sender = server.recvfrom(4096)
                self.requests.append(request)
            server.sendto(b"", sender)

        if answering:
            threading.Thread(target=serve, daemon=True).start()
        return address

    def fleet(self, count):
        """Every tenth never answers."""
        return [self.silent() if i % 10 == 0 else self.up() for i in range(count)]
