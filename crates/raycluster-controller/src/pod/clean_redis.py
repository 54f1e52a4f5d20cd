"""Removes one deleted cluster's keys from Redis."""

import os
import sys
from urllib.parse import urlsplit

from ray._private.gcs_utils import cleanup_redis_storage

address = os.environ.get("RAY_REDIS_ADDRESS", "").split(",")[0]
url = urlsplit(address if "://" in address else f"redis://{address}")
# Older versions of Ray have no such argument.
username = os.environ.get("REDIS_USERNAME")
user = {} if username is None else {"username": username or url.username or ""}

cleaned = cleanup_redis_storage(
    host=url.hostname,
    port=url.port or 6379,
    use_ssl=url.scheme == "rediss",
    password=os.environ.get("REDIS_PASSWORD", url.password or ""),
    storage_namespace=os.environ.get("RAY_external_storage_namespace"),
    **user,
)
sys.exit(0 if cleaned else 1)
