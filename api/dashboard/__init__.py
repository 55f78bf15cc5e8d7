"""The dashboard's files. They hold no data, so they need no token."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
