"""Keeps more long prompts at a vLLM than it can run, and prints each status."""

import json
import os
import random
import sys
import threading
import urllib.request

USERS = 12
PROMPT_TOKENS = 900


def keep_asking(address, key):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
    while True:
        # Random tokens, so that the prefix cache saves nothing.
        prompt = random.choices(range(100, 40000), k=PROMPT_TOKENS)
        body = json.dumps({"prompt": prompt, "max_tokens": 8}).encode()
        url = f"http://{address}:8000/v1/completions"
        try:
            outcome = urllib.request.urlopen(
                urllib.request.Request(url, body, headers)
            ).status
        except OSError as error:
            outcome = error
        os.write(1, f"{outcome}\n".encode())


for _ in range(USERS):
    threading.Thread(target=keep_asking, args=sys.argv[1:]).start()
