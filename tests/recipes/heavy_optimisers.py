"""Runs the optimisers' example with real DSPy and TextGrad. See scripts/test-optimisers."""

import sys
import tempfile

from live_server import EXAMPLES, LiveServerTest


class Optimisers(LiveServerTest):
    def test_each_candidate_is_a_run_and_the_winner_a_prompt_version(self):
        self.send("datasets/tickets/import", (EXAMPLES / "optimise/tickets.csv").read_bytes())
        settings = {
            "SPANLEDGER_URL": self.url,
            "OPENAI_BASE_URL": f"{self.provider_url}/v1",
            "OPENAI_API_KEY": "unused",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "TEXTGRAD_LOG_DIR": self.enterContext(tempfile.TemporaryDirectory()),
        }
        print(
            self.run_client([sys.executable, EXAMPLES / "optimise/optimise.py", "tickets", "triage"], settings).stdout
        )

        runs = self.get("evals/runs")["items"]
        for optimiser in ("DSPy", "TextGrad", "OPRO"):
            rates = [run["summary"]["pass_rate"]["mean"] for run in runs if run["name"].startswith(optimiser)]
            self.assertEqual((min(rates), max(rates)), (0.2, 1), optimiser)
        self.assertTrue(all(run["summary"]["trials_without_cost"] == 0 for run in runs))
        self.assertEqual(self.get("usage?q=traffic:live")["totals"]["model_calls"], 0)
        winner = self.get("prompt-registry/triage/fetch?label=latest")
        self.assertIn("passed 100% of tickets", winner["message"])
        self.assertEqual(winner["prompt"][0]["content"].count("Send "), 3)
        with self.open(f"{self.url}/evals/runs", {}) as page:
            self.assertIn("Pass rate against the cost of a trial", page.read().decode())
