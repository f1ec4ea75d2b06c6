"""Runs each recipe, over each protocol, against the scripted provider and a live server. See scripts/test-recipes."""

import sys

from live_server import EXAMPLES, LiveServerTest

PYTHON = {
    "command": [sys.executable, EXAMPLES / "python/app.py"],
    "usage": {"input_tokens": 2500, "cache_read_tokens": 1152, "output_tokens": 60},
    # gpt-4o-mini, in dollars a million tokens: 0.15 input, 0.075 cached, 0.60 output.
    "cost": (1348 * 0.15 + 1152 * 0.075 + 60 * 0.60) / 1e6,
}
TYPESCRIPT = {
    "command": ["node", EXAMPLES / "typescript/build/app.js"],
    "usage": {"input_tokens": 10300, "cache_read_tokens": 5000, "cache_write_tokens": 5000, "output_tokens": 60},
    # Claude Haiku 4.5: 1 input, 0.10 read, 1.25 written, 5 output.
    "cost": (300 * 1 + 5000 * 0.10 + 5000 * 1.25 + 60 * 5) / 1e6,
}


class Recipes(LiveServerTest):
    def check(self, recipe, protocol):
        session_id = self._testMethodName
        settings = {
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.grpc_url if protocol == "grpc" else self.url,
            "OPENAI_BASE_URL": f"{self.provider_url}/v1",
            "OPENAI_API_KEY": "unused",
            "ANTHROPIC_BASE_URL": self.provider_url,
            "ANTHROPIC_API_KEY": "unused",
        }
        printed = self.run_client([*recipe["command"], session_id], settings).stdout
        self.assertIn("Yes, you get a full refund within five working days.", printed)
        self.wait_until_settled()

        session = self.get(f"sessions/{session_id}")
        totals = session["totals"]
        self.assertEqual((totals["spans"], totals["model_calls"], totals["unpriced_calls"]), (4, 2, 0))
        self.assertEqual({name: totals["usage"][name] for name in recipe["usage"]}, recipe["usage"])
        self.assertAlmostEqual(totals["cost_usd"], recipe["cost"], places=9)
        for call in session["calls"]:
            labelled = {(segment["kind"], segment["label"]) for segment in call["segments"] if segment["tokens"]}
            self.assertLessEqual({("memory", "profile"), ("retrieved", "refunds.md")}, labelled)
            self.assertEqual(sum(segment["tokens"] for segment in call["segments"]), call["usage"]["input_tokens"])

        trace = self.get(f"traces/{session['calls'][0]['trace_id']}")
        self.assertEqual(trace["user_id"], "user-42")
        scores = self.get(f"scores?trace_id={trace['trace_id']}")["items"]
        reported = sorted((score["name"], score["value"], score["source"]) for score in scores)
        self.assertEqual(reported, [("brief", 1, "app"), ("user_feedback", 1, "user")])

    def test_python_over_http(self):
        self.check(PYTHON, "http/protobuf")

    def test_python_over_grpc(self):
        self.check(PYTHON, "grpc")

    def test_typescript_over_http(self):
        self.check(TYPESCRIPT, "http/protobuf")

    def test_typescript_over_grpc(self):
        self.check(TYPESCRIPT, "grpc")
