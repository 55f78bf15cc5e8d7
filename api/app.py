"""The HTTP application."""

from fastapi import FastAPI

from .region import Region


def build_app(region: Region, token: str) -> FastAPI:
    app = FastAPI(title="Covey", docs_url=None, redoc_url=None)

    async def healthz() -> str:
        return "ok"

    async def readyz() -> str:
        await region.fresh()
        return "ok"

    app.get("/healthz")(healthz)
    app.get("/readyz")(readyz)
    return app
