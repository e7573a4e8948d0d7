"""The completion queue under a real libuv loop."""

import os
import re
import unittest

from service import output_of


class UvLoop(unittest.TestCase):
    def test_gets_every_result_in_fewer_wake_ups(self):
        results, total, wake_ups = map(int, re.findall(r"\d+", output_of(os.environ["UV_LOOP"])))
        self.assertEqual((results, total), (10000, sum(range(10001))))
        self.assertLess(wake_ups, results)
