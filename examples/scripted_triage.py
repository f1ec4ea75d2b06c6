"""Two scripted models for examples/optimise: one sorts tickets as well as its prompt allows, and one writes prompts.

Neither understands anything. They only give the optimisers something to improve without a key.
"""

import json

SORTER = "gpt-4.1-nano"
WRITER = "gpt-4.1"
# For each queue, the sentence that a prompt needs and the words that then lead a ticket there.
RULES = {
    "billing": ("Send charges and invoices to billing.", ("charge", "invoice")),
    "shipping": ("Send parcels and deliveries to shipping.", ("parcel", "deliver")),
    "account": ("Send passwords and sign-ins to account.", ("password", "sign in")),
}
OPENING = "Name the queue for the ticket, in one word."
PADDING = "Take a deep breath, read the whole ticket twice, and weigh every possibility with the greatest care."


def sort(prompt: str, ticket: str) -> str:
    for queue, (sentence, words) in RULES.items():
        if sentence in prompt and any(word in ticket.lower() for word in words):
            return queue
    return "other"


def write(request: str, choice: int) -> str:
    """One rule more than the request shows, in the form that its optimiser reads."""
    sentences = [sentence for sentence, _ in RULES.values()]
    known = sum(sentence in request for sentence in sentences)
    prompt = " ".join([OPENING, *sentences[: known + 1], *[PADDING] * choice])
    if "proposed_instruction" in request:
        return json.dumps({"proposed_instruction": prompt, "proposed_prefix_for_output_field": "Queue:"})
    for tag in ("IMPROVED_VARIABLE", "prompt"):
        if f"<{tag}>" in request:
            return f"<{tag}>{prompt}</{tag}>"
    return "The prompt does not say which tickets belong in which queue."


def reply(model: str, texts: list[str], choice: int) -> str:
    return sort(texts[0], texts[-1]) if model == SORTER else write("\n".join(texts), choice)
