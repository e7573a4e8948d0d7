"""Runs a command with the addresses of real servers in its environment."""

import os
import subprocess
import sys
import tempfile

import servers

servers.raise_descriptor_limit()
with tempfile.TemporaryDirectory() as folder:
    certificate, key = servers.make_certificate(folder)
    with (servers.Postgres(connections=500) as postgres, servers.redis() as redis_port,
          servers.slow_web_server() as http_port, servers.slow_web_server(certificate, key) as https_port):
        addresses = {"POSTGRES_URL": postgres.url, "REDIS_PORT": str(redis_port),
                     "HTTP_URL": f"http://127.0.0.1:{http_port}/", "HTTPS_URL": f"https://127.0.0.1:{https_port}/",
                     "CERTIFICATE": str(certificate)}
        run = subprocess.run(sys.argv[1:], env={**os.environ, **addresses})
sys.exit(run.returncode)
