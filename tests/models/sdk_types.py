"""Checks request bodies, given as JSON lines, against the types of the provider's own SDK."""

import json
import sys

import jsonschema
from pydantic import TypeAdapter


def closed(schema):
    """A TypedDict allows any further key, and the service does not."""
    for definition in [schema, *schema.get("$defs", {}).values()]:
        if "properties" in definition:
            definition.setdefault("additionalProperties", False)
    return schema


def against(params, body):
    jsonschema.validate(body, closed(TypeAdapter(params).json_schema()))


def chat(body):
    from openai.types.chat.completion_create_params import (
        CompletionCreateParamsNonStreaming,
    )

    against(CompletionCreateParamsNonStreaming, body)


def responses(body):
    from openai.types.responses.response_create_params import (
        ResponseCreateParamsNonStreaming,
    )

    # The SDK types an earlier output as it was received. With `store` off, an id would name nothing, so none is sent.
    for item in body["input"]:
        if item.get("type") == "reasoning":
            item["id"] = "rs_1"
        elif item.get("type") == "message":
            item |= {"id": "msg_1", "status": "completed"}
            item["content"] = [part | {"annotations": []} for part in item["content"]]
    against(ResponseCreateParamsNonStreaming, body)


def anthropic(body):
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

    against(MessageCreateParamsNonStreaming, body)


def gemini(body):
    from google.genai import types

    kinds = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "tools": list[types.Tool],
        "generationConfig": types.GenerationConfig,
    }
    for key, value in body.items():
        TypeAdapter(kinds[key]).validate_json(json.dumps(value))


def ollama(body):
    from ollama._types import ChatRequest

    ChatRequest.model_validate(body)


CHECKS = {check.__name__: check for check in [chat, responses, anthropic, gemini, ollama]}
for line in sys.stdin:
    CHECKS[sys.argv[1]](json.loads(line))
