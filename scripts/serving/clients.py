"""OpenAI's client and LangChain each chat, stream, call a tool and parse a schema. Then the same for Node.

python -m serving.clients NODE-PROGRAM WEFT serve MODEL [FLAGS]
"""

import subprocess
import sys
from typing import Any, Literal

import openai
from langchain_openai import ChatOpenAI
from pydantic import create_model

from .server import running

QUESTION = "What is the capital of France?"
MESSAGES: Any = [{"role": "user", "content": QUESTION}]
Capital: Any = create_model("Capital", __doc__="Notes a capital.", city=(Literal["Paris", "Oslo"], ...))


def with_chat_completions(client: openai.OpenAI) -> None:
    asked: dict[str, Any] = {"model": "any", "messages": MESSAGES, "temperature": 0, "max_tokens": 40}
    text = client.chat.completions.create(**asked).choices[0].message.content
    with client.chat.completions.stream(**asked) as stream:
        assert "Paris" in text and stream.get_final_completion().choices[0].message.content == text
    assert client.chat.completions.parse(**asked, response_format=Capital).choices[0].message.parsed.city == "Paris"
    asked["tools"] = [openai.pydantic_function_tool(Capital)]
    called = client.chat.completions.parse(**asked, tool_choice="required", parallel_tool_calls=False)
    message = called.choices[0].message
    assert isinstance(message.tool_calls[0].function.parsed_arguments, Capital)
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Noted."}
    assert client.chat.completions.create(**asked | {"messages": [*MESSAGES, message, result]}).usage.completion_tokens


def with_responses(client: openai.OpenAI) -> None:
    asked: dict[str, Any] = {"model": "any", "input": MESSAGES, "temperature": 0, "max_output_tokens": 40}
    response = client.responses.create(**asked)
    openai.types.responses.Response.model_validate(response.to_dict())
    with client.responses.stream(**asked) as stream:
        assert "Paris" in response.output_text and stream.get_final_response().output_text == response.output_text
    assert client.responses.parse(**asked, text_format=Capital).output_parsed.city == "Paris"
    asked["tools"] = [openai.pydantic_function_tool(Capital)]
    [call] = client.responses.parse(**asked, tool_choice="required", parallel_tool_calls=False).output
    assert isinstance(call.parsed_arguments, Capital)
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Noted."}
    history = [*MESSAGES, *response.output, *MESSAGES, call, result]
    assert client.responses.parse(**asked | {"input": history}).usage.output_tokens


def with_langchain(model: ChatOpenAI) -> None:
    answer = model.invoke(QUESTION)
    assert "Paris" in answer.text and "".join(chunk.text for chunk in model.stream(QUESTION)) == answer.text
    assert model.with_structured_output(Capital).invoke(QUESTION).city == "Paris"
    called = model.bind_tools([Capital], tool_choice="Capital").invoke(QUESTION)
    Capital(**called.tool_calls[0]["args"])
    result = {"role": "tool", "tool_call_id": called.tool_calls[0]["id"], "content": "Noted."}
    assert model.bind_tools([Capital]).invoke([*MESSAGES, answer, *MESSAGES, called, result]).usage_metadata


def main() -> None:
    with running(sys.argv[2:]) as server:
        url = f"http://127.0.0.1:{server.port}/v1"
        client = openai.OpenAI(base_url=url, api_key="none", max_retries=0)
        with_chat_completions(client)
        with_responses(client)
        print(f"openai {openai.__version__} for Python passed")
        for uses_responses in False, True:
            settings = {"temperature": 0, "max_tokens": 40, "use_responses_api": uses_responses}
            with_langchain(ChatOpenAI(base_url=url, api_key="none", model="any", **settings))
        print("LangChain for Python passed", flush=True)
        subprocess.run(["node", sys.argv[1], url], check=True)


if __name__ == "__main__":
    main()
