"""Keeps a steady load on the stand-in at the given host, and never retries.

Each request ends in one line: `ok VERSION POD POD`, `failed WHY` or `cut WHY`.
"""

import http.client
import os
import sys
import threading
import time

PORT = 8000
USERS = 12
PATIENCE_SECONDS = 30


def request(host: str) -> str:
    connection = http.client.HTTPConnection(host, PORT, timeout=PATIENCE_SECONDS)
    lines: list[str] = []
    try:
        connection.request("POST", "/v1/completions")
        lines.extend(
            line.decode().strip().removeprefix("data: ")
            for line in connection.getresponse()
        )
        trouble = "the answer broke off"
    except (OSError, http.client.HTTPException) as error:
        trouble = repr(error)
    finally:
        connection.close()
    if lines[-1:] == ["[DONE]"]:
        return f"ok {lines[0]}"
    return f"cut after {len(lines)} tokens: {trouble}" if lines else f"failed {trouble}"


def keep_asking(host: str) -> None:
    while True:
        outcome = request(host)
        # One write, so that lines do not mix.
        os.write(sys.stdout.fileno(), f"{outcome}\n".encode())
        if not outcome.startswith("ok"):
            time.sleep(1)


def main() -> None:
    for _ in range(USERS):
        threading.Thread(target=keep_asking, args=sys.argv[1:]).start()
        time.sleep(0.3)


if __name__ == "__main__":
    main()
