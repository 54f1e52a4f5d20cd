"""Serves external.metrics.k8s.io from Prometheus, in place of prometheus-adapter.

Usage: external_metrics.py CERTIFICATE KEY PROMETHEUS_URL METRICS_QUERY

It listens on loopback, and prints its port.
"""

import json
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit
from urllib.request import ProxyHandler, build_opener

API_VERSION = "external.metrics.k8s.io/v1beta1"
ROOT = f"/apis/{API_VERSION}"
KIND = "ExternalMetricValueList"
CERTIFICATE, KEY, PROMETHEUS_URL, METRICS_QUERY = sys.argv[1:]


def discovery() -> dict[str, Any]:
    # kubectl warns of a group that has no resource.
    resource = {"name": "metrics", "namespaced": True, "kind": KIND, "verbs": ["get"]}
    return {
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": API_VERSION,
        "resources": [resource],
    }


def values(namespace: str, metric: str, selector: str) -> dict[str, Any]:
    pairs = [pair.split("=") for pair in selector.split(",")]
    pairs.append(["namespace", namespace])
    matchers = ",".join(f'{key}="{value}"' for key, value in pairs)
    query = METRICS_QUERY.replace("<<.Series>>", metric)
    query = query.replace("<<.LabelMatchers>>", matchers)
    url = f"{PROMETHEUS_URL}/api/v1/query?{urlencode({'query': query})}"
    with build_opener(ProxyHandler({})).open(url) as response:
        samples = json.load(response)["data"]["result"]
    items = [
        {
            "metricName": metric,
            "metricLabels": sample["metric"],
            "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "value": f"{round(float(sample['value'][1]) * 1000)}m",
        }
        for sample in samples
    ]
    return {"apiVersion": API_VERSION, "kind": KIND, "items": items}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == ROOT:
            self.respond(200, discovery())
        elif url.path.startswith(f"{ROOT}/namespaces/"):
            namespace, metric = url.path.split("/")[-2:]
            [selector] = parse_qs(url.query)["labelSelector"]
            self.respond(200, values(namespace, metric, selector))
        else:
            self.respond(404, {})

    def respond(self, status: int, document: dict[str, Any]) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(CERTIFICATE, KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        print(server.server_port, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
