"""Posts to a webhook when a service becomes degraded or goes down, and when it recovers."""

import os

import httpx2

from covey.controllers import Context, Controller, run
from covey.schemas import Health, Service


class Notifier(Controller[str]):
    name = "notifier"
    watches = (Service,)

    def __init__(self, webhook_url: str) -> None:
        self.webhook_url = webhook_url
        self.http = httpx2.AsyncClient(timeout=10)
        self.told: dict[str, Health] = {}

    async def act(self, key: str, context: Context) -> None:
        service = context.view.get(Service, key)
        if service is None:
            self.told.pop(key, None)
            return
        status = service.status
        settled = status.health in (Health.HEALTHY, Health.DEGRADED, Health.DOWN)
        if not settled or status.health == self.told.get(key, Health.HEALTHY):
            return

        text = f"{key} is {status.health}, with {status.ready} of {status.desired} ready."
        message = {"service": key, "health": status.health, "text": f"{text} {status.reason}"}
        # A new leader tells of an ongoing problem again, with the same id.
        message["id"] = f"{service.metadata.uid} {status.since}"
        answer = await self.http.post(self.webhook_url, json=message)
        answer.raise_for_status()  # Whatever raises is tried again.
        self.told[key] = status.health


if __name__ == "__main__":
    run(Notifier(os.environ["WEBHOOK_URL"]), all_namespaces=True)
