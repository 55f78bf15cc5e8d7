"""Running a user's controller over the HTTP API, with nothing but a token."""

import inspect
import sys
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import Field

from covey import client as api
from covey.bus.backend import LeaseAction
from covey.bus.errors import Unavailable
from covey.bus.store.lease import Lease
from covey.common.background import first_to_end, run_until_signalled
from covey.common.settings import ProcessSettings
from covey.common.telemetry import configure_logs, serve_telemetry
from covey.controllers.runtime.controller import Controller
from covey.controllers.runtime.external.api_loop import ApiLoop, acts
from covey.controllers.runtime.external.informer import Informer
from covey.controllers.runtime.leader_election import campaign
from covey.schemas import CoveyError
from covey.schemas.api.leases import LeaseDuration, check_lease_duration
from covey.schemas.names import check_name
from covey.schemas.objects.kinds import RESOURCES
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE, object_key

_LEASE = timedelta(seconds=6)


class _Settings(ProcessSettings):
    url: str | None = None
    token: str | None = Field(default=None, repr=False)
    namespace: str = DEFAULT_NAMESPACE
    lease: LeaseDuration = _LEASE
    metrics_listen: str | None = None


def run(controller: Controller[Any], *, all_namespaces: bool = False) -> None:
    """Be the controller's process until SIGINT or SIGTERM. The settings are `COVEY_` variables."""
    try:
        settings = _Settings.load()
        if not (settings.url and settings.token):
            raise CoveyError("set COVEY_URL and COVEY_TOKEN to the API's URL and a token for it")
        _check(controller)
        configure_logs(controller.name, settings.log_level)
        run_until_signalled(
            serve(
                controller,
                settings.url,
                settings.token,
                ca_file=settings.ca_file,
                namespace=settings.namespace,
                all_namespaces=all_namespaces,
                lease=settings.lease,
                metrics_listen=settings.metrics_listen,
            )
        )
    except CoveyError as error:
        sys.exit(f"error: {error}")


async def serve(
    controller: Controller[Any],
    url: str,
    token: str,
    *,
    ca_file: str | Path | None = None,
    namespace: str = DEFAULT_NAMESPACE,
    all_namespaces: bool = False,
    lease: timedelta = _LEASE,
    metrics_listen: str | None = None,
) -> None:
    """Lead or stand by until cancelled, then give up the lease.

    The lease is in `namespace`, and so is what it watches, unless `all_namespaces`. It outlasts
    any outage, and raises only for what retrying cannot fix, such as a token that is refused.
    """
    _check(controller)
    _checked("the namespace", check_name, namespace)
    _checked("the lease", check_lease_duration, lease)
    name = object_key(namespace, controller.name)
    async with api.Client(url, token, ca_file) as client:
        informer = Informer(client, controller.watches, None if all_namespaces else namespace)
        leases = _Leases(client, namespace, controller.name)

        async def lead(held: Lease) -> None:
            async with api.Client(url, token, ca_file) as fenced:
                fenced.fence(controller.name, held.token, namespace=namespace)
                await ApiLoop(controller, name, informer, fenced, held).run()

        await first_to_end(
            informer.run(),
            serve_telemetry(metrics_listen, lambda: informer.problem or leases.problem),
            controller.attend(),
            campaign(controller, name, leases, lease.total_seconds(), informer.warm, lead),
        )


@dataclass
class _Leases:
    client: api.Client
    namespace: str
    controller: str
    problem: str | None = None

    async def lease(
        self, action: LeaseAction, name: str, token: str, seconds: float, settled: bool
    ) -> bool:
        assert action != "check", "only the API checks another's lease"
        duration = timedelta(seconds=max(seconds, 1))
        try:
            held = await self.client.lease(
                action, self.controller, token, duration=duration, namespace=self.namespace
            )
        except api.ClientError as error:
            if isinstance(error, api.Refused) and action != "release":
                raise
            self.problem = str(error)
            raise Unavailable(self.problem) from error
        self.problem = None
        return held


def _check(controller: Controller[Any]) -> None:
    given: Any = controller
    if isinstance(given, type):
        raise CoveyError(f"pass an instance, as in {given.__name__}(), and not the class")
    cls = type(controller)
    _checked(f"{cls.__name__}.name", check_name, getattr(controller, "name", ""))
    watches: Any = getattr(controller, "watches", None)
    if isinstance(watches, type) or not watches or not set(watches) <= RESOURCES.keys():
        kinds = ", ".join(kind.__name__ for kind in RESOURCES)
        raise CoveyError(f"{cls.__name__}.watches must be a tuple of kinds from {kinds}")
    decides = cls.reconcile is not Controller[Any].reconcile
    if acts(controller) == decides or not inspect.iscoroutinefunction(cls.act):
        raise CoveyError(f"{cls.__name__} must define either `reconcile` or `async def act`")


def _checked(what: str, check: Any, value: object) -> None:
    try:
        check(value)
    except ValueError as error:
        raise CoveyError(f"{what}: {error}") from None
