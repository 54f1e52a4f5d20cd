"""Keeps a steady streaming load on an OpenAI-compatible server, and never retries.

Each request ends in one line: `ok ANSWER`, `failed WHY` if no token came, or `cut WHY`.
On SIGUSR1 it lets the requests in flight end, and exits, so that none goes uncounted.
"""

import argparse
import http.client
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable

PATIENCE_SECONDS = 120
LOAD_QUESTION = "Tell me a long story about a lighthouse."
LOAD_TOKENS = 16
ANSWER_TOKENS = 60


def ask(service: str, port: int, question: str, max_tokens: int) -> str:
    """Sends one request to the Service, whose name is also the model's."""
    body = {
        "model": service,
        "messages": [{"role": "user", "content": question}],
        "max_tokens": max_tokens,
        "temperature": 0,
        "stream": True,
    }
    headers = {"Content-Type": "application/json"}
    connection = http.client.HTTPConnection(service, port, timeout=PATIENCE_SECONDS)
    tokens: list[str] = []
    try:
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        response = connection.getresponse()
        if response.status != 200:
            return f"failed with status {response.status}"
        trouble = read_stream(response, tokens)
    except (OSError, http.client.HTTPException, ValueError, KeyError) as error:
        trouble = repr(error)
    finally:
        connection.close()
    if trouble is None:
        return "ok " + " ".join("".join(tokens).split())
    if tokens:
        return f"cut after {len(tokens)} tokens: {trouble}"
    return f"failed {trouble}"


def read_stream(lines: Iterable[bytes], tokens: list[str]) -> str | None:
    """Collects the tokens, and says what went wrong, if anything.

    Only a finish reason shows a whole answer: a dying vLLM still sends 200 and [DONE].
    """
    trouble: str | None = "the stream ended with no finish reason"
    for line in lines:
        data = line.decode().strip().removeprefix("data: ")
        if data in ("", "[DONE]"):
            continue
        event = json.loads(data)
        if "error" in event:
            return f"the server sent the error {json.dumps(event['error'])}"
        for choice in event.get("choices", []):
            if token := choice["delta"].get("content"):
                tokens.append(token)
            # The other reasons, such as "abort", are the server giving up.
            if choice.get("finish_reason") in ("stop", "length"):
                trouble = None
    return trouble


def keep_asking(service: str, port: int, stop: threading.Event) -> None:
    while not stop.is_set():
        outcome = ask(service, port, LOAD_QUESTION, LOAD_TOKENS)
        # One write, so that lines do not mix.
        os.write(sys.stdout.fileno(), f"{outcome}\n".encode())
        if not outcome.startswith("ok"):
            time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("service", help="the server's host, and the model's name")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--users", type=int, default=12, help="requests at a time")
    parser.add_argument("--ask", metavar="QUESTION", help="send just this one request")
    args = parser.parse_args()
    if args.ask:
        outcome = ask(args.service, args.port, args.ask, ANSWER_TOKENS)
        print(outcome)
        sys.exit(0 if outcome.startswith("ok") else 1)
    stop = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: stop.set())
    for _ in range(args.users):
        user = (args.service, args.port, stop)
        threading.Thread(target=keep_asking, args=user).start()
        time.sleep(0.3)
    stop.wait()


if __name__ == "__main__":
    main()
