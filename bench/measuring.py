"""What the benchmarks of the sample servers share."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build-bench"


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
