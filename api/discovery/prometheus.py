"""Endpoints in the form of Prometheus's HTTP service discovery."""

import re
from collections.abc import Iterable, Mapping

from covey.schemas.api.endpoints import Endpoints


def target_groups(region: str, found: Iterable[Endpoints]) -> list[dict[str, object]]:
    """One group for each address, since its task and node are among the labels."""
    groups: list[dict[str, object]] = []
    for endpoints in found:
        shared = _meta({"region": region} | _facts(endpoints))
        for address in endpoints.addresses:
            labels = shared | _meta({"task": address.task, "node": address.node})
            groups.append({"targets": [address.authority], "labels": labels})
    return groups


def _facts(endpoints: Endpoints) -> dict[str, str]:
    metadata = endpoints.metadata
    pairs = (tag.split("=", 1) for tag in endpoints.tags if "=" in tag)
    return {
        "namespace": metadata.namespace or "",
        "service": endpoints.service,
        "endpoint": metadata.name,
        # With a comma at each end, `.*,public,.*` matches a tag in any position.
        "tags": ",".join(["", *endpoints.tags, ""]),
        **{f"tag_{key}": value for key, value in pairs},
        **{f"label_{key}": value for key, value in sorted(metadata.labels.items())},
    }


def _meta(facts: Mapping[str, str]) -> dict[str, str]:
    return {f"__meta_covey_{re.sub('[^A-Za-z0-9_]', '_', k)}": v for k, v in facts.items()}
