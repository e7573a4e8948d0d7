"""What the benchmarks' scripts share."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build-bench"
PEERS = ROOT / "bench/peers"

sys.path.insert(0, str(ROOT / "tests/programs"))
from servers import raise_descriptor_limit


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True,
                          **options).stdout


def toolchain(program, version_argument, least, package):
    """A new enough program from the PATH, or else conda-forge's, installed in the build folder."""
    if found := shutil.which(program):
        version = re.search(r"\d+(\.\d+)*", run(found, version_argument))[0]
        if tuple(map(int, version.split("."))) >= least:
            return Path(found)
    installed = BUILD / f"{program}-toolchain" / "bin" / program
    if not installed.exists():
        if not shutil.which("micromamba"):
            sys.exit(f"bench: needs {program} {'.'.join(map(str, least))} or newer on the PATH, or "
                     "micromamba to install it; or leave that peer out (see --help)")
        run("micromamba", "create", "-y", "-q", "-p", installed.parents[1], "-c", "conda-forge", package)
    return installed


def build_go(source, program):
    go = toolchain("go", "version", (1, 25), "go-nocgo=1.26")
    run(go, "build", "-o", program, PEERS / source, env={**os.environ, "CGO_ENABLED": "0"})


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def build(*targets):
    subprocess.run([ROOT / "scripts/install-packages", "build", "bench"], check=True)
    subprocess.run([ROOT / "scripts/configure", BUILD.name, "-Dbenchmarks=enabled", "-Dsamples=enabled"], check=True)
    subprocess.run(["ninja", "-C", BUILD, *targets], check=True, stdout=sys.stderr)


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.pid, server.stdout.readline().split()[-1]
        finally:
            server.kill()


def status(process, field):
    return int(re.search(field + r":\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1])


def kilobytes(process):
    return status(process, "VmRSS") + status(process, "VmPTE")


def bytes_for_each_idle(command, count):
    raise_descriptor_limit()
    with running(*command) as (process, url), contextlib.ExitStack() as clients:
        before = kilobytes(process)
        for _ in range(count):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))))
            client.sendall(b"GET /items/1 HTTP/1.1\r\nHost: bench\r\n\r\n")
            assert client.recv(4096).startswith(b"HTTP/1.1 200")
        return (kilobytes(process) - before) * 1024 / count


def wrk_requests(report):
    """How many requests wrk has made. Ends the benchmark if any has failed."""
    if re.search("Non-2xx|Socket errors", report):
        sys.exit(f"bench: requests have failed:\n{report}")
    return int(re.search(r"(\d+) requests in", report)[1])
