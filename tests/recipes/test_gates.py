"""The pytest and Vitest examples pass on a dataset that the app gets right, and fail on one that it doesn't."""

import sys

from live_server import EXAMPLES, LiveServerTest


class Gates(LiveServerTest):
    def check(self, name, command):
        settings = {
            "SPANLEDGER_URL": self.url,
            "OPENAI_BASE_URL": f"{self.provider_url}/v1",
            "OPENAI_API_KEY": "unused",
            "ANTHROPIC_BASE_URL": self.provider_url,
            "ANTHROPIC_API_KEY": "unused",
            "npm_config_update_notifier": "false",
        }
        self.send("datasets/refunds", {"graders": [{"type": "contains"}]}, "PUT")
        for days, status in (("five", 0), ("two", 1)):
            cases = f"input,expected\nDo I get it all back?,full refund\nHow soon?,{days} working days\n"
            self.send("datasets/refunds/import", cases.encode())
            ended = self.run_client(command, settings, status)
            run = self.get("evals/runs")["items"][0]
            self.assertEqual((run["name"], run["gate"]["passed"]), (name, status == 0))
        self.assertIn("The pass rate is 50.0%, below 90.0%.", ended.stdout + ended.stderr)

    def test_pytest(self):
        self.check(
            "pytest", [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", EXAMPLES / "python/test_gate.py"]
        )

    def test_vitest(self):
        self.check("vitest", ["npm", "--prefix", EXAMPLES / "typescript", "test"])
