"""Removes one deleted cluster's keys from Redis, with the environment that its head had."""

import inspect
import os
import sys
from urllib.parse import urlsplit

from ray._private.gcs_utils import cleanup_redis_storage


def connection(addresses: str) -> dict[str, object]:
    """Ray's arguments for the first of a list of `[redis[s]://]HOST[:PORT]`."""
    scheme, _, location = addresses.partition(",")[0].rpartition("://")
    server = urlsplit(f"//{location}")
    return {
        "host": server.hostname,
        "port": server.port or 6379,
        "use_ssl": scheme.lower() == "rediss",
        "username": os.environ.get("REDIS_USERNAME") or server.username or "",
        "password": os.environ.get("REDIS_PASSWORD", server.password or ""),
    }


def main() -> None:
    arguments = connection(os.environ.get("RAY_REDIS_ADDRESS", ""))
    arguments["storage_namespace"] = os.environ.get("RAY_external_storage_namespace")
    # The image decides Ray's version, and older ones take no username.
    if "username" not in inspect.signature(cleanup_redis_storage).parameters:
        del arguments["username"]
    if not cleanup_redis_storage(**arguments):
        sys.exit(f"the keys of {arguments['storage_namespace']} were not removed")


main()
