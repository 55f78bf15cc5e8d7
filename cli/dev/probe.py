"""Asking a region's API and processes whether they are ready. No answer means not yet."""

from typing import Any

import httpx2

from covey.cli.dev.children import Child
from covey.schemas import CoveyError, NodeState, TaskState

_ON_A_NODE = (TaskState.STARTING, TaskState.RUNNING)


class ApiProbe:
    def __init__(self, url: str, token: str) -> None:
        self._url = url
        self._authorization = {"Authorization": f"Bearer {token}"}
        # A proxy named in the environment cannot reach this machine's loopback.
        self._http = httpx2.Client(timeout=3, trust_env=False)

    def close(self) -> None:
        self._http.close()

    def is_ready(self, child: Child) -> bool:
        try:
            return self._http.get(f"{child.telemetry}/readyz").is_success
        except httpx2.HTTPError:
            return False

    def join_token(self) -> str | None:
        return self._get("/v1/join-token").get("token")

    def join(self, other: "ApiProbe") -> bool:
        """Accept the other's invitation, unless it is already known by that key and address."""
        if not (invitation := other._get("/v1/invitation")):
            return False
        path = f"/v1/regions/{invitation['name']}"
        known = self._get(path).get("spec", {})
        address = invitation["natsUrl"].rpartition("@")[2]
        if (known.get("publicKey"), known.get("address")) == (invitation["publicKey"], address):
            return True
        try:
            response = self._http.put(
                self._url + path, json=invitation, headers=self._authorization
            )
        except httpx2.HTTPError:
            return False
        if response.is_client_error:
            raise CoveyError(f"cannot join {invitation['name']}: {response.text}")
        return response.is_success

    def reachable_regions(self) -> set[str]:
        regions = self._get("/v1/regions").get("items", [])
        return {region["metadata"]["name"] for region in regions if region["status"]["reachable"]}

    def ready_nodes(self) -> set[str]:
        nodes = self._get("/v1/nodes").get("items", [])
        return {n["metadata"]["name"] for n in nodes if n["status"]["state"] == NodeState.READY}

    def controllers_with_leaders(self) -> set[str]:
        controllers = self._get("/v1/status").get("controllers", [])
        return {controller["name"] for controller in controllers if controller["hasLeader"]}

    def live_tasks(self, nodes: set[str]) -> set[str]:
        """The uids of the tasks that these nodes are believed to be running."""
        return {
            task["metadata"]["uid"]
            for task in self._get("/v1/tasks").get("items", [])
            if task["status"]["state"] in _ON_A_NODE and task["placement"]["node"] in nodes
        }

    def _get(self, path: str) -> dict[str, Any]:
        try:
            response = self._http.get(self._url + path, headers=self._authorization)
            return response.raise_for_status().json()
        except (httpx2.HTTPError, ValueError):
            return {}
