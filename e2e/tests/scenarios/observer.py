"""Sends a model server one long streaming request, and logs each thing that it sees."""

import http.client
import json
import sys
import time

HOST, MODEL = sys.argv[1:]
SILENCE_SECONDS = 10


def get(path):
    connection = http.client.HTTPConnection(HOST, 8000, timeout=30)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    except ConnectionRefusedError:
        return "refused"
    except ConnectionError:
        return "reset"
    finally:
        connection.close()


def stream():
    body = {
        "model": MODEL,
        "messages": [{"role": "user", "content": "Tell a story."}],
        "stream": True,
        "max_tokens": 900,
        "ignore_eos": True,
    }
    headers = {"Content-Type": "application/json"}
    connection = http.client.HTTPConnection(HOST, 8000, timeout=120)
    connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
    sock = connection.sock
    response = connection.getresponse()
    print("status", response.status)
    has_token = False
    try:
        for line in response:
            if line.startswith(b"data: [DONE]"):
                print("done")
            elif line.startswith(b'data: {"error"'):
                print("error event")
            elif line.startswith(b"data: ") and not has_token:
                print("tokens")
                has_token = True
                sock.settimeout(SILENCE_SECONDS)
    except TimeoutError:
        print("silence")
    finally:
        response.close()
        connection.close()


print("health", get("/health"))
print("metrics", get("/metrics"))
stream()
while (status := get("/health")) != "refused":
    if status == 200:
        print("health 200")
    time.sleep(0.5)
print("port closed")
