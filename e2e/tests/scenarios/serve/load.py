"""Keeps requests in flight to one URL, and never retries.

Each ends in one line: `ok ANSWER` or `failed WHY`. On SIGUSR1 it lets those in flight
end, and exits.
"""

import os
import signal
import sys
import threading
import time
import urllib.request

USERS = 4


def keep_asking(url, stop):
    while not stop.is_set():
        try:
            with urllib.request.urlopen(url, timeout=120) as response:
                outcome = "ok " + response.read().decode().strip()
        # Any error is a lost request. One that ended the thread would go uncounted.
        except Exception as error:  # noqa: BLE001
            outcome = f"failed {error!r}"
            time.sleep(1)
        os.write(sys.stdout.fileno(), f"{outcome}\n".encode())


stop = threading.Event()
signal.signal(signal.SIGUSR1, lambda *_: stop.set())
for _ in range(USERS):
    threading.Thread(target=keep_asking, args=(sys.argv[1], stop)).start()
    time.sleep(0.12)
stop.wait()
