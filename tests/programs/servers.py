"""Real servers on loopback, each for as long as its `with` block lasts."""

import asyncio
import contextlib
import glob
import os
import resource
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path


def raise_descriptor_limit():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@contextlib.contextmanager
def reserved_port():
    """No other test gets it meanwhile, but a server that sets SO_REUSEADDR can listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def start_until(line, *command, **options):
    """Starts a server, and returns it once it has printed `line`."""
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    said = []
    while line not in (said[-1] if said else ""):
        said.append(server.stdout.readline())
        if not said[-1]:
            raise RuntimeError(f"{command[0]} ended with {server.wait()}:\n{''.join(said)}")
    threading.Thread(target=lambda: (server.stdout.read(), server.stdout.close()), daemon=True).start()
    return server


def make_certificate(folder, name="localhost"):
    """Returns the paths of a self-signed certificate for `name` and 127.0.0.1, and of its key."""
    certificate, key = Path(folder, name + ".pem"), Path(folder, name + ".key")
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                    "-nodes", "-days", "2", "-subj", "/CN=" + name, "-keyout", key, "-out", certificate,
                    "-addext", f"subjectAltName=DNS:{name},IP:127.0.0.1"], check=True, capture_output=True)
    return certificate, key


class Postgres:
    """A new database at `url`. It can be stopped and started again."""

    def __init__(self, connections=100):
        self._connections = connections
        # Debian keeps the server's programs off the PATH.
        search = os.pathsep.join([*sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True), *os.get_exec_path()])
        self._programs = Path(shutil.which("initdb", path=search)).parent
        self._as_user = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}  # It refuses root.
        self._server = None

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._data = stack.enter_context(tempfile.TemporaryDirectory())
            if self._as_user:
                shutil.chown(self._data, "nobody")
            subprocess.run([self._programs / "initdb", "-D", self._data, "-U", "weft", "-A", "trust", "-E", "UTF8",
                            "--no-locale", "--no-sync"], check=True, stdout=subprocess.DEVNULL, **self._as_user)
            self._port = stack.enter_context(reserved_port())
            self.url = f"postgresql://weft@127.0.0.1:{self._port}/postgres"
            self.start()
            stack.callback(self.stop)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start(self):
        self._server = start_until("ready to accept connections", self._programs / "postgres", "-D", self._data,
                                   "-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-F",
                                   "-N", str(self._connections), **self._as_user)

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()


@contextlib.contextmanager
def redis():
    """Yields its port."""
    with reserved_port() as port:
        server = start_until("Ready to accept connections", "redis-server", "--bind", "127.0.0.1",
                             "--port", str(port), "--save", "", "--tcp-backlog", "2048")
        try:
            yield port
        finally:
            server.terminate()
            server.wait()


@contextlib.contextmanager
def slow_web_server(certificate=None, key=None):
    """Answers each request a second after it came. Yields its port."""
    context = None
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)

    async def answer(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            await reader.readuntil(b"\r\n\r\n")
            await asyncio.sleep(1)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\nConnection: close\r\n\r\nslow")
            await writer.drain()

    loop = asyncio.new_event_loop()
    tls = {"ssl": context, "ssl_handshake_timeout": 3600} if context else {}
    server = loop.run_until_complete(asyncio.start_server(answer, "127.0.0.1", 0, backlog=2048, **tls))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
