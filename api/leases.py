"""Leases for users' own controllers."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1")
