"""Runs one story with each of Langfuse's own SDKs, with only the host and the keys changed, and reads it back."""

import base64
import http.cookiejar
import json
import os
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

from live_server import LiveServerTest

APPS = Path(__file__).resolve().parent / "langfuse-apps"
# One pixel.
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
IMAGE = f"data:image/png;base64,{PNG}"
PASSWORD = "correct horse battery"


def cost(input_tokens, output_tokens):
    """Of gpt-4o-mini."""
    return (input_tokens * 0.15 + output_tokens * 0.60) / 1e6


class LangfuseSdks(LiveServerTest):
    @classmethod
    def tool(cls, *arguments, **options):
        command = [os.environ["SPANLEDGER_BINARY"], *arguments, "--data-dir", cls.data]
        return subprocess.check_output(command, text=True, **options).strip()

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.tool("accounts", "add", "ada", "--role", "admin", input=PASSWORD)

    def page(self, url):
        """Where a signed-in browser ends up, and what it shows."""
        cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
        browser.open(f"{self.url}/sign-in", urllib.parse.urlencode({"name": "ada", "password": PASSWORD}).encode())
        with browser.open(urllib.parse.quote(url, safe=":/?=&%")) as response:
            return urllib.parse.urlsplit(response.url).path, response.read().decode()

    def read(self, path):
        return self.get(path, self.key)

    def check(self, command, **settings):
        project = self._testMethodName
        self.key = self.tool("keys", "add", "the app", "--project", project, "--scope", "write")
        settings |= {
            "LANGFUSE_BASE_URL": self.url,
            "LANGFUSE_BASEURL": self.url,
            "LANGFUSE_PUBLIC_KEY": "spanledger",
            "LANGFUSE_SECRET_KEY": self.key,
            "OPENAI_BASE_URL": f"{self.provider_url}/v1",
            "OPENAI_API_KEY": "unused",
        }
        ended = self.run_client([*command, IMAGE], settings)
        seen = json.loads(ended.stdout.splitlines()[-1])
        self.wait_until_settled(self.key)
        self.assertTrue(seen["authenticated"])
        for check in (self.check_prompts, self.check_trace, self.check_scores, self.check_runs, self.check_notices):
            with self.subTest(check.__name__, logged=ended.stderr[:2000]):
                check(seen)

    def check_prompts(self, seen):
        self.assertEqual((seen["greeting"], seen["fallback"], seen["versions"]), ("Hello, Ada!", "Sorry.", [2, 1]))
        said = [(message["role"], message["content"]) for message in seen["messages"]]
        self.assertEqual(said, [("system", "Answer kindly."), ("user", "Hi"), ("user", "What is this?")])
        listed = [(prompt["name"], prompt["tags"]) for prompt in self.read("prompt-registry")["items"]]
        self.assertEqual(listed, [("greeting", ["shop"]), ("support/answer", [])])
        detail = self.read("prompt-registry/support%2Fanswer")
        latest, moved = detail["versions"][1], detail["history"][0]
        self.assertEqual((latest["variables"], latest["placeholders"]), (["question"], ["history"]))
        self.assertEqual((latest["message"], latest["config"]["temperature"]), ("Answer kindly", 0.2))
        self.assertEqual((moved["label"], moved["from"], moved["to"]), ("production", 1, 2))
        self.assertIn("the app", moved["author"])
        (used,) = [version for version in self.read("prompts")["items"] if version["name"] == "support/answer"]
        self.assertEqual((used["version"], used["model_calls"]), ("2", 1))
        self.assertIn({"name": "relevance", "scores": 1, "mean": 0.75}, used["scores"])

    def check_trace(self, seen):
        (call,) = self.read("sessions/chat-1")["calls"]
        self.assertAlmostEqual(call["cost_usd"], cost(1200, 40), places=9)
        self.assertIn("media", [segment["kind"] for segment in call["segments"]])
        self.assertEqual(seen.get("trace_id", call["trace_id"]), call["trace_id"])
        trace = self.read(f"traces/{call['trace_id']}")
        self.assertEqual((trace["user_id"], trace["totals"]["spans"]), ("user-42", 2))
        self.assertEqual(self.page(seen["trace_url"])[0], f"/traces/{call['trace_id']}")

        self.assertEqual(seen["image"], IMAGE)
        _, replay = self.page(f"{self.url}/sessions/chat-1?project={self._testMethodName}")
        address = replay.partition('src="/api/v1/media/')[2].partition('"')[0]
        with self.open(f"{self.url}/api/v1/media/{address}", {"Authorization": f"Bearer {self.key}"}) as image:
            self.assertEqual((image.headers["Content-Type"], image.read()), ("image/png", base64.b64decode(PNG)))

    def check_scores(self, _):
        scores = self.read("scores?session_id=chat-1")["items"]
        found = {each["name"]: (each["data_type"], each["value"], each["label"] or each["text"]) for each in scores}
        expected = {
            "relevance": ("numeric", 0.75, None),
            "polite": ("boolean", 1, None),
            "tone": ("categorical", None, "warm"),
            "remark": ("text", None, "It could be shorter."),
            "output": ("correction", None, "It is a dot."),
            "stars": ("numeric", 4, None),
        }
        self.assertEqual((len(scores), found), (6, expected))

    def check_runs(self, seen):
        self.assertEqual(sorted(seen["items"]), ["France", "Norway", "Peru"])
        self.assertEqual(seen["items"]["Peru"], [{"country": "Peru"}, "Lima"])
        runs = self.read("evals/runs")["items"]
        self.assertEqual([run["id"] for run in runs], [run["id"] for run in reversed(seen["runs"])])
        self.assertEqual([(run["name"], run["dataset"]) for run in runs[:1]], [("after", "quiz/capitals")])
        before, after = seen["runs"]
        report = self.read(f"evals/runs/{after['id']}")
        summary = report["summary"]
        self.assertAlmostEqual(summary["cost_usd"], 3 * cost(1000, 100), places=9)
        self.assertAlmostEqual(summary["pass_rate"]["mean"], 2 / 3)
        means = {score["name"]: round(score["estimate"]["mean"], 3) for score in summary["scores"]}
        self.assertEqual(means, {"exact": 0.667, "length": 4.667})
        self.assertEqual([(score["name"], score["value"]) for score in report["scores"]], [("answered", 3)])
        (failed,) = [case for case in report["cases"] if not case["passes"]]
        self.assertEqual((failed["case"]["expected"], failed["trials"][0]["output"]), ("Lima", "Cusco"))
        comparison = self.read(f"evals/runs/{after['id']}/compare/{before['id']}")
        self.assertEqual([case["case_id"] for case in comparison["cases"] if case["change"] == "regressed"], ["Peru"])
        if "url" in after:
            self.assertEqual(self.page(after["url"])[0], f"/evals/runs/{after['id']}")

    def check_notices(self, seen):
        self.assertIn("Spanledger does not serve", seen["not_served"])
        routes = sorted(refused["route"] for refused in self.read("notices")["refused_requests"])
        self.assertRegex(" ".join(routes), "^GET /api/public/(v2/)?observations GET /api/public/v2/prompts$")

    def check_python(self, version):
        self.check([sys.executable, APPS / "app.py"], PYTHONPATH=f"{sys.prefix}/langfuse-{version}")

    def test_python_5(self):
        self.check_python(5)

    def test_python_4(self):
        self.check_python(4)

    def test_js_5(self):
        self.check(["node", APPS / "app-5.js"])

    def test_js_3(self):
        self.check(["node", APPS / "app-3.js"])
