"""A consistent copy of the store."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1")
