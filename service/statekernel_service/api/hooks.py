"""Hook handlers over HTTP."""

from fastapi import APIRouter

router = APIRouter(tags=["hooks"])
