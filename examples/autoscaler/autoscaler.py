"""Keeps one replica for each `autoscale.target` of load, up to `autoscale.max` replicas."""

import math
import os

import httpx2

from covey.controllers import Context, Controller, run
from covey.schemas import Service


class Autoscaler(Controller[str]):
    name = "autoscaler"
    watches = (Service,)

    def __init__(self, load_url: str, interval: float = 15) -> None:
        self.load_url = load_url
        self.interval = interval
        self.http = httpx2.AsyncClient(timeout=10)

    async def act(self, key: str, context: Context) -> float | None:
        service = context.view.get(Service, key)
        if service is None or "autoscale.target" not in service.metadata.labels:
            return None
        labels = service.metadata.labels
        namespace, name = key.split("/")

        answer = await self.http.get(f"{self.load_url}/{namespace}/{name}")
        load = float(answer.raise_for_status().text)  # Whatever raises is tried again.

        needed = math.ceil(load / float(labels["autoscale.target"]))
        replicas = max(1, min(needed, int(labels.get("autoscale.max", 10))))
        if replicas != service.spec.replicas:
            await context.client.scale(name, replicas, namespace=namespace)
        return self.interval


if __name__ == "__main__":
    run(Autoscaler(os.environ["LOAD_URL"]))
