"""Commands that users run inside tasks."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1")
