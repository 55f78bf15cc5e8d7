"""The event feed over HTTP."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1")
