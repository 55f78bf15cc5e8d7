"""Who may use which route. One that is not listed here is for admins only."""

from collections.abc import AsyncIterator
from enum import StrEnum
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from covey.api.auth.caller import CALLER, Caller, unauthorized
from covey.api.routes.tokens import identify
from covey.api.server.inputs import Context
from covey.schemas.objects.token import Role

_BEARER = HTTPBearer(auto_error=False)


class Access(StrEnum):
    OPEN = "open"
    """No token is needed. These routes are mounted without the check."""
    READ = "read"
    """Any token that covers the namespace. Where the URL names none, the route filters."""
    READ_ALL = "read-all"
    """A token that covers every namespace."""
    DEPLOY = "deploy"
    """An admin, or a deployer of the namespace. Where the URL names none, the route checks."""
    ADMIN = "admin"


_ROUTES = {
    Access.OPEN: "healthz readyz",
    Access.READ: """
        whoami get_status list_leaders follow_events plan
        list_nodes get_node list_regions get_region
        list_services get_service explain_service list_versions get_regional_rollout
        list_deployments get_deployment list_tasks get_task get_task_template
        get_logs get_last_lines
        list_secrets get_secret list_secret_users
        list_configs get_config list_config_users get_config_value
        list_volumes get_volume
        list_endpoints discover_for_prometheus discover_for_traefik
    """,
    Access.READ_ALL: "metrics",
    # Reading a command's output is what starts it.
    Access.DEPLOY: """
        apply put_service scale_service delete_service
        pause_rollout resume_rollout promote_rollout abort_rollout restart_rollout undo_rollout
        unblock_rollout skip_region steer_regions
        set_secret delete_secret set_config delete_config delete_volume
        create_exec read_exec_output write_exec_input end_exec
        acquire_lease renew_lease release_lease
    """,
    Access.ADMIN: """
        label_node set_node_availability delete_node
        get_join_token rotate_join_token get_node_invitation
        get_invitation add_region remove_region
        list_tokens create_token revoke_token
        rotate_secrets_key collect_garbage get_backup
    """,
}
ACCESS = {name: access for access, names in _ROUTES.items() for name in names.split()}
"""By operation id, which is the name of the route's function."""


def authorise(sender: Caller, operation: str, namespace: str | None) -> None:
    match ACCESS.get(operation):
        case Access.READ:
            sender.require_reading(namespace)
        case Access.READ_ALL:
            if sender.grant.namespaces:
                raise sender.forbidden("read what covers every namespace")
        case Access.DEPLOY:
            sender.require_deploying(namespace)
        case _:
            if sender.grant.role is not Role.ADMIN:
                raise sender.forbidden("do that without an admin's token")


def access_check(admin_token: str) -> Any:
    """A dependency that refuses the request, or else makes its sender the `caller()`."""

    async def check(
        context: Context,
        request: Request,
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
    ) -> AsyncIterator[None]:
        CALLER.set(None)
        if given is None:
            raise unauthorized('send "Authorization: Bearer TOKEN"')
        sender = await identify(context, given.credentials, admin_token)
        namespace = request.path_params.get("namespace") or request.query_params.get("namespace")
        authorise(sender, request.scope["route"].name, namespace)
        CALLER.set(sender)
        try:
            yield
        finally:
            CALLER.set(None)  # The connection's next request may inherit this context.

    return Depends(check)
