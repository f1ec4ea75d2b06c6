"""Writes the built-in price list from the installed `genai-prices` package. Run it with `scripts/update-prices`."""

import dataclasses
import datetime
import json
from decimal import Decimal
from pathlib import Path

from genai_prices.data import providers
from genai_prices.types import ModelPrice

NOT_NEEDED = {"description", "price_comments", "pricing_urls", "extractors", "deprecated", "models"}


def plain(value: object) -> object:
    if isinstance(value, ModelPrice) or dataclasses.is_dataclass(value):
        fields = {name: field for name, field in vars(value).items() if field is not None}
        return {name.rstrip("_"): field for name, field in fields.items() if name not in NOT_NEEDED}
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat().replace("+00:00", "Z")
    raise TypeError(f"unexpected value in the price data: {value!r}")


def compact(value: object) -> str:
    return json.dumps(value, default=plain, separators=(",", ":"))


def main() -> None:
    # One model a line keeps an update's diff readable.
    entries = [
        compact(provider)[:-1] + ',"models":[\n' + ",\n".join(map(compact, provider.models)) + "\n]}"
        for provider in providers
    ]
    Path(__file__).with_name("prices.json").write_text("[" + ",\n".join(entries) + "]\n", encoding="utf-8")


if __name__ == "__main__":
    main()
