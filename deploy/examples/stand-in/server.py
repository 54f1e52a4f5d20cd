"""A stand-in for vLLM: every token passes through a Ray actor on each of two nodes.

It streams chat completions, and has vLLM's /health and metric names. It also stops as
vLLM 0.11.0 does:

- On SIGTERM it closes its port, and leaves the requests in flight hanging.
- It notices a lost worker only during a request. It then ends every stream with an
  error event and [DONE], reports itself unhealthy, and soon exits with code 0.
"""

import json
import os
import signal
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

PORT = 8000
NODES = 2
LOAD_SECONDS = 5
DEFAULT_TOKENS = 16
SECONDS_PER_TOKEN = 0.25
SECONDS_FROM_FAILURE_TO_EXIT = 3
REQUESTS_THAT_FILL_THE_KV_CACHE = 64


class Shard:
    """One node's part of the model."""

    def load(self) -> None:
        time.sleep(LOAD_SECONDS)

    def step(self) -> str:
        return os.environ.get("RAY_CLOUD_INSTANCE_ID") or socket.gethostname()


class Server(ThreadingHTTPServer):
    # The process lives on until its last client has gone.
    daemon_threads = False

    def __init__(self, shards: list[Any]) -> None:
        super().__init__(("", PORT), Handler)
        self.shards = shards
        self.lock = threading.Lock()
        self.running = 0
        self.tokens = 0
        self.terminated = False
        self.failed = False

    def count(self, running: int = 0, tokens: int = 0) -> None:
        with self.lock:
            self.running += running
            self.tokens += tokens

    def terminate(self) -> None:
        self.terminated = True
        threading.Thread(target=self.shutdown).start()

    def fail(self) -> None:
        self.failed = True
        threading.Timer(SECONDS_FROM_FAILURE_TO_EXIT, self.shutdown).start()


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        if self.path == "/health":
            self.respond(503 if self.server.failed else 200)
            return
        self.respond(200)
        self.send_line(f"vllm:num_requests_running {self.server.running}")
        self.send_line("vllm:num_requests_waiting 0")
        kv_cache = min(1, self.server.running / REQUESTS_THAT_FILL_THE_KV_CACHE)
        self.send_line(f"vllm:kv_cache_usage_perc {kv_cache}")
        self.send_line(f"vllm:generation_tokens_total {self.server.tokens}")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        tokens = json.loads(body or "{}").get("max_tokens", DEFAULT_TOKENS)
        if self.server.failed:
            self.respond(500)
            return
        self.server.count(running=1)
        try:
            self.respond(200)
            self.stream(tokens)
        finally:
            self.server.count(running=-1)

    def stream(self, tokens: int) -> None:
        for number in range(1, tokens + 1):
            time.sleep(SECONDS_PER_TOKEN)
            if self.server.terminated:
                self.rfile.read()  # returns when the client gives up
                return
            try:
                pods = ray.get([shard.step.remote() for shard in self.server.shards])
            except RayError:
                self.server.fail()
                self.send_event({"error": {"message": "a worker is lost"}})
                break
            self.server.count(tokens=1)
            if number < tokens:
                self.send_token(".", finish_reason=None)
            else:
                # The answer says who gave it.
                words = ["", os.environ["APP_VERSION"], *pods]
                self.send_token(" ".join(words), finish_reason="length")
        self.send_line("data: [DONE]\n")

    def respond(self, status: int) -> None:
        self.send_response(status)
        self.end_headers()

    def send_token(self, text: str, finish_reason: str | None) -> None:
        choice = {"delta": {"content": text}, "finish_reason": finish_reason}
        self.send_event({"choices": [choice]})

    def send_event(self, event: dict[str, Any]) -> None:
        self.send_line(f"data: {json.dumps(event)}\n")

    def send_line(self, line: str) -> None:
        self.wfile.write(f"{line}\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each scrape would drown the log."""


def main() -> None:
    ray.init(address="auto", logging_level="error")
    group = ray.util.placement_group([{"CPU": 1}] * NODES, strategy="STRICT_SPREAD")
    shards = [
        ray.remote(Shard)
        .options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, node))
        .remote()
        for node in range(NODES)
    ]
    ray.get([shard.load.remote() for shard in shards])
    with Server(shards) as server:
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        server.serve_forever()


if __name__ == "__main__":
    main()
