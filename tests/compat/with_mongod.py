"""Runs a command with MONGODB_URL set to a new server on loopback.

Debian has no mongod. Unless one is on the PATH, conda-forge's is installed in the user's cache, once.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "programs"))
import servers


def find_mongod():
    if on_path := shutil.which("mongod"):
        return on_path
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "weft")
    cache.mkdir(parents=True, exist_ok=True)
    root = cache / "mongodb"
    with open(cache / "mongodb.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (root / "complete").exists():
            if not shutil.which("micromamba"):
                sys.exit("This test needs mongod on the PATH, or micromamba to install it.")
            shutil.rmtree(root, ignore_errors=True)
            subprocess.run(["micromamba", "create", "-y", "-q", "-p", root, "--override-channels",
                            "-c", "conda-forge", "mongodb=8"], check=True)
            (root / "complete").touch()
    return root / "bin" / "mongod"


with tempfile.TemporaryDirectory() as data, servers.reserved_port() as port:
    server = servers.start_until("Waiting for connections", find_mongod(), "--dbpath", data,
                                 "--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket",
                                 "--wiredTigerCacheSizeGB", "0.25",
                                 "--setParameter", "diagnosticDataCollectionEnabled=false", errors="replace")
    try:
        url = f"mongodb://127.0.0.1:{port}/?connectTimeoutMS=600000&serverSelectionTimeoutMS=600000"
        run = subprocess.run(sys.argv[1:], env={**os.environ, "MONGODB_URL": url})
    finally:
        server.kill()  # Its data is thrown away.
        server.wait()
sys.exit(run.returncode)
