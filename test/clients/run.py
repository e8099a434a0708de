"""Takes the vendors' Python SDKs through the scenes of run.js, and prints the same lines."""

import json
import os
from functools import partial
from pathlib import Path

import anthropic
import openai
from pydantic import BaseModel

URL = os.environ["STIPEND_URL"]
TOKEN = os.environ["STIPEND_TOKEN"]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


class Card(BaseModel):
    front: str
    back: str


def weather(city):
    return f"sunny in {city}"


def user(content):
    return {"role": "user", "content": content}


def connect(token):
    # An app would not set this, which checks each reply against the SDK's types.
    return openai.OpenAI(base_url=URL + "/v1", api_key=token, _strict_response_validation=True)


class Chat:
    def __init__(self, token, model, streamed):
        self.api, self.model, self.streamed = connect(token).chat.completions, model, streamed

    def ask(self, messages, **more):
        if not self.streamed:
            return self.api.parse(model=self.model, messages=messages, **more)
        with self.api.stream(model=self.model, messages=messages, **more) as stream:
            return stream.get_final_completion()

    def answer(self, words):
        reply = self.ask([user(words)])
        return f"{reply.choices[0].message.content} {reply.usage.prompt_tokens} {reply.usage.completion_tokens}"

    def tools(self, words):
        messages, tool = [user(words)], {"name": "weather", "parameters": CITY, "strict": True}
        while (said := self.ask(messages, tools=[{"type": "function", "function": tool}]).choices[0].message).tool_calls:
            messages.append(said)
            for call in said.tool_calls:
                messages.append({"role": "tool", "tool_call_id": call.id, "content": weather(**json.loads(call.function.arguments))})
        return said.content

    def schema(self, words):
        return self.ask([user(words)], response_format=Card).choices[0].message.parsed.back


class Responses:
    def __init__(self, token, model, streamed):
        self.api, self.model, self.streamed = connect(token).responses, model, streamed

    def ask(self, items, **more):
        if not self.streamed:
            return self.api.parse(model=self.model, input=items, **more)
        with self.api.stream(model=self.model, input=items, **more) as stream:
            return stream.get_final_response()

    def answer(self, words):
        reply = self.api.create(model=self.model, input=words, stream=self.streamed)
        if self.streamed:
            reply = list(reply)[-1].response
        return f"{reply.output_text} {reply.usage.input_tokens} {reply.usage.output_tokens}"

    def tools(self, words):
        items = [user(words)]
        while True:
            reply = self.ask(items, tools=[{"type": "function", "name": "weather", "parameters": CITY}])
            calls = [item for item in reply.output if item.type == "function_call"]
            if not calls:
                return reply.output_text
            items += reply.output
            items += [{"type": "function_call_output", "call_id": c.call_id, "output": weather(**json.loads(c.arguments))} for c in calls]

    def schema(self, words):
        return self.ask(words, text_format=Card).output_parsed.back


class Messages:
    def __init__(self, token, model, streamed):
        client = anthropic.Anthropic(base_url=URL, api_key=token, _strict_response_validation=True)
        self.api, self.model, self.streamed = client.messages, model, streamed

    def ask(self, messages, **more):
        if not self.streamed:
            return self.api.parse(model=self.model, max_tokens=2000, messages=messages, **more)
        with self.api.stream(model=self.model, max_tokens=2000, messages=messages, **more) as stream:
            return stream.get_final_message()

    def answer(self, words):
        reply = self.ask([user(words)])
        return f"{reply.content[0].text} {reply.usage.input_tokens} {reply.usage.output_tokens}"

    def tools(self, words):
        messages = [user(words)]
        while (reply := self.ask(messages, tools=[{"name": "weather", "input_schema": CITY}])).stop_reason == "tool_use":
            results = [{"type": "tool_result", "tool_use_id": b.id, "content": weather(**b.input)} for b in reply.content if b.type == "tool_use"]
            messages += [{"role": "assistant", "content": reply.content}, user(results)]
        return reply.content[0].text

    def schema(self, words):
        return self.ask([user(words)], output_format=Card).parsed_output.back


def play(scene, run):
    try:
        print(json.dumps({"scene": scene, "said": run()}))
    except (openai.APIError, anthropic.APIError) as error:
        print(json.dumps({"scene": scene, "raised": f"{getattr(error, 'status_code', '')} {error}"}))


for front in (Chat, Responses, Messages):
    for model in os.environ["MODELS"].split():
        for streamed in (False, True):
            client, spent = front(TOKEN, model, streamed), front(os.environ["SPENT_TOKEN"], model, streamed)
            kinds = {"answer": client.answer, "tools": client.tools, "schema": client.schema, "cut": client.answer, "spent": spent.answer}
            for kind, ask in kinds.items():
                scene = f"{kind}/{front.__name__}/{model}/{streamed}"
                play(scene, partial(ask, f"Scene {scene}"))

# Its types have no base64, which it asks for itself.
plain = openai.OpenAI(base_url=URL + "/v1", api_key=TOKEN)
play("embed", lambda: f"{plain.embeddings.create(model='vectors', input=['a', 'b']).data[1].embedding[0]:g}")
play("transcribe", lambda: connect(TOKEN).audio.transcriptions.create(model="whisper", file=Path(os.environ["RECORDING"])).text)
play("models", lambda: connect(TOKEN).models.list().data[0].id)
