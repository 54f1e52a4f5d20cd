"""A stand-in for vLLM: every token passes through a Ray actor on each of two nodes.

It streams answers at /v1/completions, and exports vLLM's metric names at /metrics.
"""

import os
import signal
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

PORT = 8000
NODES = 2
LOAD_SECONDS = 5
TOKENS = 8
SECONDS_PER_TOKEN = 0.5


class Shard:
    """One node's part of the model."""

    def load(self) -> None:
        time.sleep(LOAD_SECONDS)

    def step(self) -> str:
        return os.environ.get("RAY_CLOUD_INSTANCE_ID") or socket.gethostname()


class Server(ThreadingHTTPServer):
    # Like vLLM, it finishes its requests when it is told to stop.
    daemon_threads = False

    def __init__(self, shards: list[Any]) -> None:
        super().__init__(("", PORT), Handler)
        self.shards = shards
        self.lock = threading.Lock()
        self.running = 0
        self.tokens = 0

    def count(self, running: int = 0, tokens: int = 0) -> None:
        with self.lock:
            self.running += running
            self.tokens += tokens


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.send_line(f"vllm:num_requests_running {self.server.running}")
        self.send_line("vllm:num_requests_waiting 0")
        self.send_line(f"vllm:generation_tokens_total {self.server.tokens}")

    def do_POST(self) -> None:
        self.server.count(running=1)
        try:
            self.send_response(200)
            self.end_headers()
            for _ in range(TOKENS):
                time.sleep(SECONDS_PER_TOKEN)
                pods = ray.get([shard.step.remote() for shard in self.server.shards])
                self.server.count(tokens=1)
                self.send_line(f"data: {os.environ['APP_VERSION']} {' '.join(pods)}")
            self.send_line("data: [DONE]")
        finally:
            self.server.count(running=-1)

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
        stop = threading.Thread(target=server.shutdown)
        signal.signal(signal.SIGTERM, lambda *_: stop.start())
        server.serve_forever()


if __name__ == "__main__":
    main()
