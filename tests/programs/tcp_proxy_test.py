"""Runs the TCP proxy between real sockets."""

import concurrent.futures
import os
import socket
import struct
import subprocess
import unittest

import servers
from service import read_to_end

PROGRAM = os.environ["TCP_PROXY"]


class TcpProxy(unittest.TestCase):
    def start(self, port):
        self.proxy = subprocess.Popen([PROGRAM, "-l", "127.0.0.1:0", f"127.0.0.1:{port}"], stdout=subprocess.PIPE,
                                      stderr=subprocess.PIPE, text=True)
        self.addCleanup(self.proxy.communicate)
        self.addCleanup(self.proxy.kill)
        self.port = int(self.proxy.stdout.readline().rpartition(":")[2])

    def both_ends(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.start(listener.getsockname()[1])
        client = self.enterContext(socket.create_connection(("127.0.0.1", self.port), timeout=60))
        return client, self.enterContext(listener.accept()[0])

    def test_one_direction_goes_on_after_the_other_has_ended(self):
        data = os.urandom(5_000_000)
        for order in [1, -1]:
            first, second = self.both_ends()[::order]
            with concurrent.futures.ThreadPoolExecutor() as threads:
                for sender, receiver in [(first, second), (second, first)]:
                    arrived = threads.submit(read_to_end, receiver)
                    sender.sendall(data)
                    sender.shutdown(socket.SHUT_WR)
                    self.assertTrue(arrived.result() == data)

    def test_a_reset_is_not_passed_on_as_a_clean_end(self):
        client, server = self.both_ends()
        client.sendall(b"x")
        server.recv(1)
        server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        server.close()
        self.assertRaises(ConnectionResetError, read_to_end, client)

    def test_sigterm_ends_it_with_connections_open(self):
        self.both_ends()
        self.proxy.terminate()
        self.assertEqual((self.proxy.wait(), self.proxy.stderr.read()), (0, ""))

    def test_names_a_target_that_is_down_or_wrong(self):
        with servers.reserved_port() as port:
            self.start(port)
            with self.assertRaises(ConnectionResetError), socket.create_connection(("127.0.0.1", self.port)) as client:
                read_to_end(client)
            self.assertIn(f"127.0.0.1:{port}: Connection refused", self.proxy.stderr.readline())
        self.assertIn("the port is missing", subprocess.run([PROGRAM, "db"], capture_output=True, text=True).stderr)
        self.assertIn("127.0.0.1:9000", subprocess.run([PROGRAM, "--help"], capture_output=True, text=True).stdout)

    def test_curl_works_through_it(self):
        self.start(self.enterContext(servers.slow_web_server()))
        self.assertEqual(subprocess.check_output(["curl", "-sS", "--noproxy", "*", f"http://127.0.0.1:{self.port}/"]), b"slow")
