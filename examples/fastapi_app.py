"""A FastAPI app that holds a worker under /state, for the users of its own login.

uvicorn fastapi_app:app --app-dir examples     # then follow the link that it prints
"""

import secrets
from datetime import timedelta

import msgspec
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import RedirectResponse

import statekernel as sk
from statekernel_service import create_app


class Reminders(msgspec.Struct):
    sent: list[str] = []


class Asked(msgspec.Struct):
    text: str
    seconds: float = 5


class Due(msgspec.Struct):
    text: str


def reduce(state: Reminders, event: Asked | Due, ctx: sk.Context) -> None:
    match event:
        case Asked():
            ctx.schedule(Due(event.text), after=timedelta(seconds=event.seconds))
        case Due():
            state.sent.append(event.text)
            ctx.effect("notify", event.text)


reminders = sk.define_state(
    "acme.reminders",
    schema=Reminders,
    initial=Reminders(),
    events={"asked": Asked, "due": Due},
    reduce=reduce,
)


@sk.effect_handler(reminders, "notify")
def notify(claim: sk.Claim) -> None:
    print("Reminder:", claim.payload, flush=True)


app = FastAPI()
KEY = secrets.token_hex(16)  # In place of your accounts.
print(f"Log in at http://127.0.0.1:8000/login?key={KEY}", flush=True)


def is_key(text: str) -> bool:
    return secrets.compare_digest(text.encode(), KEY.encode())


@app.get("/login")
def log_in(key: str) -> RedirectResponse:
    if not is_key(key):
        raise HTTPException(401)
    response = RedirectResponse("/state/")
    response.set_cookie("key", key, httponly=True)
    return response


def authorize(request: Request) -> str | None:
    return "member" if is_key(request.cookies.get("key", "")) else None


app.mount("/state", create_app(reminders, authorize=authorize))
