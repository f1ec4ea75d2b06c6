"""Checks a request against the types of the official `openai` and `anthropic` packages, unknown keys included."""

import collections.abc
import types
import typing

import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

REQUEST_TYPES = {
    "openai": CompletionCreateParamsNonStreaming,
    "responses": ResponseCreateParamsNonStreaming,
    "anthropic": MessageCreateParamsNonStreaming,
}


def mistakes(value, expected, place="request"):
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    if expected in (object, typing.Any):
        return []
    if isinstance(expected, typing_extensions.TypeAliasType):
        return mistakes(value, expected.__value__, place)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return mistakes(value, arguments[0], place)
    if origin in (typing.Union, types.UnionType):
        return min((mistakes(value, choice, place) for choice in arguments), key=len)
    if typing_extensions.is_typeddict(expected) and isinstance(value, dict):
        fields = typing_extensions.get_type_hints(expected, include_extras=True)
        required = [key for key, field in fields.items() if typing.get_origin(field) is typing.Required]
        found = [f"{place}.{key} is missing" for key in required if key not in value]
        for key, item in value.items():
            found += mistakes(item, fields[key], f"{place}.{key}") if key in fields else [f"{place}.{key} is unknown"]
        return found
    if origin in (dict, collections.abc.Mapping) and isinstance(value, dict):
        return [found for key, item in value.items() for found in mistakes(item, arguments[1], f"{place}.{key}")]
    if origin not in (None, typing.Literal, dict, collections.abc.Mapping) and isinstance(value, list):
        return [found for item in value for found in mistakes(item, arguments[0], f"{place}[]")]
    fits = (
        value in arguments
        if origin is typing.Literal
        else type(value) in (expected, int if expected is float else None)
    )
    return [] if fits else [f"{place} cannot be {value!r}"]
