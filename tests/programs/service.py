"""One of the HTTP samples, running on a free loopback port."""

import contextlib
import http.client
import json
import re
import socket
import subprocess


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60, **options).stdout


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def without_stall_reports(log):
    """A crowded machine can cause those."""
    return re.sub(r"(?m)^weft: virtual thread .* has held carrier .*\n(( |\d+ waiting|Stalls since).*\n)*", "", log)


def with_defaults(defaults, options):
    """The command line's options, and each of the defaults that is not among them."""
    return [*(text for default in defaults.items() if default[0] not in options for text in default), *options]


class Service:
    def __init__(self, program, *options, port=0, **popen):
        self.process = subprocess.Popen([program, "--listen", f"127.0.0.1:{port}", *options], stdout=subprocess.PIPE,
                                        stderr=subprocess.PIPE, text=True, **popen)
        self.url, port = re.fullmatch(r"listening on (.*:(\d+))\n", self.process.stdout.readline()).groups()
        self.port = int(port)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def log(self):
        return without_stall_reports(self.process.stderr.read())

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def call(self, method, path, body=None):
        """Returns the status and the JSON, and keeps the headers."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as client:
            client.request(method, path, body if body is None or isinstance(body, bytes) else json.dumps(body))
            response = client.getresponse()
            self.headers = response.headers
            return response.status, json.loads(response.read() or "null")

    def statuses(self, raw):
        """Sends the bytes, ends its side, and returns the status of each response."""
        with self.connect() as connection:
            connection.sendall(raw)
            connection.shutdown(socket.SHUT_WR)
            return [int(code) for code in re.findall(rb"^HTTP/1.[01] (\d+)", read_to_end(connection), re.MULTILINE)]
