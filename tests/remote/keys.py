"""Made-up credentials, and checks of where they went. Every secret holds "hunter2"."""

import base64
import re

from .programs import Seaweed

KEY, SECRET = Seaweed.KEY, Seaweed.SECRET
KEYS = {"access_key_id": KEY, "secret_access_key": SECRET}
TOKEN = "hunter2-token"
AZURE_KEY = base64.b64encode(b"hunter2 of azure").decode()


def authorizations(server):
    return {request.headers["Authorization"] for request in server.take_log()}


def require(server, authorization):
    server.admits = lambda request: request.headers["Authorization"] == authorization


def access_keys(server):
    """Those that have signed its requests since the last call."""
    return {re.search("Credential=(.*?)/", one)[1] for one in authorizations(server)}


def set_variables(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


def assert_shows_no_secret(*things):
    for thing in things:
        text = f"{thing} {thing!r}"
        if isinstance(thing, BaseException):
            text += f"{thing.args} {vars(thing)} {thing.__cause__!r} {thing.__context__!r}"
        assert "hunter2" not in text
        assert AZURE_KEY not in text
