"""An app written for Langfuse, with its Python SDK 4 or 5. It prints what the SDK gave it, as JSON."""

import base64
import json
import sys

from langfuse import Evaluation, get_client, propagate_attributes
from langfuse.media import LangfuseMedia
from langfuse.openai import OpenAI

IMAGE = sys.argv[1]
CAPITALS = {"France": "Paris", "Norway": "Oslo", "Peru": "Lima"}
langfuse, seen = get_client(), {}
seen["authenticated"] = langfuse.auth_check()

langfuse.create_prompt(name="greeting", prompt="Hello, {{name}}!", labels=["production"], tags=["shop"])
for tone in ("briefly", "kindly"):
    langfuse.create_prompt(
        name="support/answer",
        type="chat",
        prompt=[
            {"role": "system", "content": f"Answer {tone}."},
            {"type": "placeholder", "name": "history"},
            {"role": "user", "content": "{{question}}"},
        ],
        config={"model": "gpt-4o-mini", "temperature": 0.2},
        labels=["production"] if tone == "briefly" else [],
        commit_message=f"Answer {tone}",
    )
langfuse.update_prompt(name="support/answer", version=2, new_labels=["production"])
prompt = langfuse.get_prompt("support/answer", type="chat")
seen["greeting"] = langfuse.get_prompt("greeting").compile(name="Ada")
seen["messages"] = prompt.compile(question="What is this?", history=[{"role": "user", "content": "Hi"}])
seen["versions"] = [prompt.version, langfuse.get_prompt("support/answer", type="chat", version=1).version]
seen["fallback"] = langfuse.get_prompt("absent", fallback="Sorry.", max_retries=0).prompt

with (
    langfuse.start_as_current_observation(name="answer") as root,
    propagate_attributes(session_id="chat-1", user_id="user-42"),
):
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": IMAGE}}]}
    OpenAI().chat.completions.create(messages=[*seen["messages"], picture], langfuse_prompt=prompt, **prompt.config)
    seen["trace_id"], seen["trace_url"] = root.trace_id, langfuse.get_trace_url()
    root.score_trace(name="relevance", value=0.75, comment="Mostly.")
    root.score(name="polite", value=1, data_type="BOOLEAN")
    root.score_trace(name="tone", value="warm", data_type="CATEGORICAL")
    root.score_trace(name="remark", value="It could be shorter.", data_type="TEXT")
    root.score_trace(name="output", value="It is a dot.", data_type="CORRECTION")
langfuse.create_score(name="stars", value=4, session_id="chat-1")
langfuse.flush()

langfuse.create_dataset(name="quiz/capitals", description="Capitals", metadata={"owner": "geo"})
for country, capital in CAPITALS.items():
    langfuse.create_dataset_item(
        dataset_name="quiz/capitals", id=country, input={"country": country}, expected_output=capital
    )
dataset = langfuse.get_dataset("quiz/capitals", fetch_items_page_size=2)
seen["items"] = {item.id: [item.input, item.expected_output] for item in dataset.items}


def experiment(name, answers):
    def task(*, item, **_):
        with langfuse.start_as_current_observation(name="ask", as_type="generation", model="gpt-4o-mini") as call:
            call.update(usage_details={"input": 1000, "output": 100})
        return answers[item.input["country"]]

    def exact(*, output, expected_output, **_):
        return Evaluation(name="exact", value=float(output == expected_output), comment=f"Got {output}.")

    def length(*, output, **_):
        return Evaluation(name="length", value=len(output))

    def count(*, item_results, **_):
        return Evaluation(name="answered", value=len(item_results))

    result = dataset.run_experiment(
        name=name, run_name=name, task=task, evaluators=[exact, length], run_evaluators=[count]
    )
    return {"id": result.dataset_run_id, "url": result.dataset_run_url}


seen["runs"] = [experiment("before", CAPITALS), experiment("after", CAPITALS | {"Peru": "Cusco"})]

langfuse.create_dataset(name="pictures")
medium = LangfuseMedia(base64_data_uri=IMAGE)
langfuse.create_dataset_item(dataset_name="pictures", input={"picture": medium})
reference = langfuse.get_dataset("pictures").items[0].input["picture"]
seen["image"] = "data:image/png;base64," + base64.b64encode(reference.fetch_bytes()).decode()

try:
    langfuse.api.observations.get_many()
except Exception as error:
    seen["not_served"] = str(error)
langfuse.shutdown()
print(json.dumps(seen))
