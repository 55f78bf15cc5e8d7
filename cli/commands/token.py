"""`covey token`."""

from typing import Annotated, Literal

from cyclopts import App, Parameter

from covey.cli.config import connect
from covey.cli.exits import UsageError
from covey.cli.options import DataOutput, Output, Region
from covey.cli.output.formats import as_document
from covey.cli.output.text import say, warn
from covey.cli.output.tokens import permissions, token_table
from covey.cli.wait.loop import duration_flag
from covey.schemas.base import to_data
from covey.schemas.objects.kinds import to_document
from covey.schemas.objects.token import Role

token = App(name="token")


@token.command(name="create")
async def create_token(
    name: str,
    /,
    *,
    role: Literal["admin", "deployer", "viewer"],
    namespace: Annotated[
        list[str] | None, Parameter(name=["--namespace", "-n"], json_list=False)
    ] = None,
    regions: Annotated[list[str] | None, Parameter(json_list=False)] = None,
    expires: str | None = None,
    output: DataOutput = None,
    region: Region = None,
) -> None:
    """Print a new token. It is shown only this once.

    Args:
        name: Who or what it is for. Each change that it makes is recorded under this name.
        role: An admin may do everything, a deployer may change its namespaces, a viewer may only
            read.
        namespace: A namespace of a deployer, or one to limit a viewer to. May be repeated.
        regions: Other regions that it may change through this one, separated by commas, or '*' for
            all.
        expires: How long it lasts, such as 12h or 90d; by default until it is revoked.
    """
    namespaces = _names(namespace)
    if role == "deployer" and not namespaces:
        raise UsageError("a deployer needs its namespaces; add -n NAMESPACE for each")
    life = None if expires is None else duration_flag("--expires", expires)
    async with connect(region) as client:
        issued = await client.create_token(
            name, Role(role), namespaces=namespaces, regions=_names(regions), expires_in=life
        )
    say(as_document(to_data(issued), output) if output else issued.token)
    warn(f"The token {name} may {permissions(issued.grant)}. Save it now: it is not shown again.")


@token.command(name="list")
async def list_tokens(*, output: Output = None, region: Region = None) -> None:
    """List the tokens, without their secret values. COVEY_ADMIN_TOKEN is not among them."""
    async with connect(region) as client:
        tokens = await client.tokens()
    if output in ("json", "yaml"):
        print(as_document({"items": list(map(to_document, tokens))}, output))
    elif output == "name":
        for each in tokens:
            say(each.metadata.name)
    elif tokens:
        print(token_table(tokens))
    else:
        warn("No tokens found.")


@token.command(name="revoke")
async def revoke_token(name: str, /, *, region: Region = None) -> None:
    """Revoke a token, with immediate effect.

    Args:
        name: Its name, as `covey token list` shows it.
    """
    if "_" in name:  # It would travel in a URL, and come back in the error.
        raise UsageError("give the token's name, not its text; `covey token list` shows the names")
    async with connect(region) as client:
        await client.revoke_token(name)
    say(f"The token {name} is revoked.")


def _names(flags: list[str] | None) -> list[str]:
    return [each.strip() for given in flags or () for each in given.split(",")]
