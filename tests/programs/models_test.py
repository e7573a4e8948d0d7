"""Spin explores every interleaving of each model, and finds a fault once a named step is removed."""

import re
import subprocess
import tempfile
import unittest
from pathlib import Path

MODELS = Path(__file__).resolve().parents[1] / "models"


def errors_in(model, *defines):
    with tempfile.TemporaryDirectory() as folder:
        def run(*command):
            return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

        run("spin", *defines, "-a", model)
        run("cc", "-w", "-DSAFETY", "-o", "pan", "pan.c")
        report = run("./pan", "-m100000")
    assert "max search depth too small" not in report, report
    return int(re.search(r"errors: (\d+)", report)[1])


class Models(unittest.TestCase):
    def check(self, name):
        model = MODELS / f"{name}.pml"
        self.assertEqual(errors_in(model), 0)
        steps = re.findall(r"BREAKS (\w+)", model.read_text())
        self.assertTrue(steps)
        self.assertEqual([step for step in steps if errors_in(model, f"-D{step}") == 0], [])

    def test_the_run_queue(self):
        self.check("run_ring")

    def test_parking_and_waking(self):
        self.check("parker")

    def test_the_sleep_handshake(self):
        self.check("idle_carriers")

    def test_the_calls_for_help_between_groups(self):
        self.check("idle_groups")

    def test_the_last_tick_and_a_fiber_from_outside(self):
        self.check("monitor")

    def test_the_takeover_of_a_stuck_carrier(self):
        self.check("takeover")

    def test_starting_and_retiring_a_spare_carrier(self):
        self.check("spare_carriers")
