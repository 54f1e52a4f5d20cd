"""The demo's Ray job: a sum in two parts that cannot share a node."""

import os
import socket

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

PARTS = 2
LIMIT = 1_000_000
PATIENCE_SECONDS = 120


@ray.remote(num_cpus=1)
def add_up(part: int) -> tuple[str, str, int]:
    # Ray's container is told its pod's name; a host name may be cut short.
    pod = os.environ.get("RAY_CLOUD_INSTANCE_ID") or socket.gethostname()
    return pod, os.environ["APP_VERSION"], sum(range(part, LIMIT, PARTS))


def main() -> None:
    ray.init(address="auto", logging_level="error")
    group = ray.util.placement_group([{"CPU": 1}] * PARTS, strategy="STRICT_SPREAD")
    if not group.wait(PATIENCE_SECONDS):
        raise SystemExit(f"the cluster does not have {PARTS} nodes with a free CPU")
    tasks = [
        add_up.options(
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, part)
        ).remote(part)
        for part in range(PARTS)
    ]
    results = ray.get(tasks, timeout=PATIENCE_SECONDS)
    # hack/demo reads these lines.
    for part, (pod, version, subtotal) in enumerate(results, start=1):
        print(f"part {part} ran on pod {pod} at {version} and got {subtotal}")
    print(f"total {sum(subtotal for _, _, subtotal in results)}")


if __name__ == "__main__":
    main()
