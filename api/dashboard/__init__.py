"""The dashboard's files. They hold no data, so they need no token."""

import json
from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

from covey.controllers.registry import CONTROLLERS

router = APIRouter(include_in_schema=False)

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser itself then refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # After an upgrade, no module may come from the build before.
}


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Content and media type by name. A request picks from these, and never names a path."""
    effects = json.dumps({name: each.without_leader for name, each in CONTROLLERS.items()})
    script = f"export const WITHOUT_LEADER = {effects};\n".encode()
    return {"controllers.js": (script, _MEDIA_TYPES[".js"])} | {
        path.relative_to(_STATIC).as_posix(): (path.read_bytes(), _MEDIA_TYPES[path.suffix])
        for path in _STATIC.rglob("*")
        if path.suffix in _MEDIA_TYPES
    }


@router.api_route("/", methods=["GET", "HEAD"])
async def get_dashboard() -> Response:
    return await get_dashboard_file("index.html")


@router.get("/dashboard/{name:path}")
async def get_dashboard_file(name: str) -> Response:
    if name not in _files():
        raise HTTPException(404, "the dashboard has no such file; it is served at /")
    content, media_type = _files()[name]
    return Response(content, headers=_HEADERS, media_type=media_type)
