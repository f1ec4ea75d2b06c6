"""What judges send, and what "Copy request" gives, must be requests that the providers' own packages describe."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from live_server import LiveServerTest
from request_types import REQUEST_TYPES, mistakes

APIS = {"/v1/chat/completions": "openai", "/v1/responses": "responses", "/v1/messages": "anthropic"}
TRACE_ID, SPAN_ID = "ab" * 16, "cd" * 8
WEB_SEARCH = {"type": "web_search", "search_context_size": "low"}
FILE_SEARCH = {"type": "file_search", "vector_store_ids": ["vs_1"]}
received = []


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        received.append((APIS[self.path], json.loads(self.rfile.read(int(self.headers["content-length"])))))
        self.send_error(418)

    def log_message(self, *_):
        pass


def responses_call():
    """As OpenInference records a call to the Responses API."""
    settings = {
        "reasoning": {"effort": "low"},
        "text": {"verbosity": "low"},
        "tool_choice": {"type": "function", "name": "ls"},
    }
    tools = [WEB_SEARCH, FILE_SEARCH, {"type": "function", "name": "ls", "parameters": {"type": "object"}}]
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-5-mini",
        "llm.invocation_parameters": json.dumps(settings),
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "What is new?",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "Nothing.",
    } | {f"llm.tools.{index}.tool.json_schema": json.dumps(tool) for index, tool in enumerate(tools)}
    span = {
        "traceId": TRACE_ID,
        "spanId": SPAN_ID,
        "name": "Response",
        "startTimeUnixNano": "1772323200000000000",
        "endTimeUnixNano": "1772323201000000000",
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()


class Requests(LiveServerTest):
    @classmethod
    def setUpClass(cls):
        recorder = cls.enterClassContext(ThreadingHTTPServer(("127.0.0.1", 0), Recorder))
        threading.Thread(target=recorder.serve_forever).start()
        cls.addClassCleanup(recorder.shutdown)
        url = f"http://127.0.0.1:{recorder.server_port}"
        cls.config = "".join(
            f"[evals.endpoints.{api}]\napi = '{api}'\nurl = '{url}'\nmodel = 'm'\n" for api in REQUEST_TYPES
        )
        super().setUpClass()

    def test_judges_of_each_type_ask_each_api_for_structured_output(self):
        markings = {
            "verdict": {},
            "stars": {"scale": [1, 5]},
            "share": {"scale": [0, 1]},
            "tone": {"labels": ["a", "b"]},
        }
        graders = [
            {"type": "judge", "name": f"{api} {name}", "endpoint": api, "instructions": "Judge it."} | marking
            for api in REQUEST_TYPES
            for name, marking in markings.items()
        ]
        self.send("datasets/one/import", b"input\nQuestion")
        run = self.send("evals/runs", {"dataset": "one", "graders": graders})
        case_id = self.get("datasets/one/cases")["items"][0]["id"]
        trial = {"case_id": case_id, "number": 1, "trace_id": "ef" * 16, "start_time": "2026-03-01T00:00:00Z"}
        self.send(f"evals/runs/{run['id']}/trials", trial | {"duration_ms": 1, "output": "Answer"})

        self.assertEqual(len(received), len(graders))
        formats = {"openai": "response_format", "responses": "text", "anthropic": "output_config"}
        for api, request in received:
            self.assertEqual(mistakes(request, REQUEST_TYPES[api]), [])
            self.assertIn("json_schema", json.dumps(request[formats[api]]))
            self.assertNotIn("tool_choice", request)
            for other in REQUEST_TYPES.keys() - {api}:
                self.assertNotEqual(mistakes(request, REQUEST_TYPES[other]), [])
            request[formats[api]] = json.loads(
                json.dumps(request[formats[api]]).replace('"json_schema"', '"schema"', 1)
            )
            self.assertNotEqual(mistakes(request, REQUEST_TYPES[api]), [])

    def test_a_responses_call_is_copied_as_a_valid_request_for_each_api(self):
        self.open(f"{self.url}/v1/traces", {"content-type": "application/json"}, responses_call()).close()
        self.wait_until_settled()
        path = f"traces/{TRACE_ID}/calls/{SPAN_ID}/request"
        copies = {api: self.get(f"{path}?format={api}") for api in REQUEST_TYPES}
        for api, request in copies.items():
            self.assertEqual(mistakes(request, REQUEST_TYPES[api]), [], request)
        own = self.get(path)
        self.assertEqual(own, copies["responses"])
        self.assertEqual((own["reasoning"], own["tools"][:2]), ({"effort": "low"}, [WEB_SEARCH, FILE_SEARCH]))
        self.assertEqual((copies["openai"]["reasoning_effort"], len(copies["openai"]["tools"])), ("low", 1))
