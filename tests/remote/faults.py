"""Ways to spoil a reply, for `Server.inject`."""

import random
from dataclasses import replace

from .server import Reply
from .stand_ins import error


def status(code, headers=None):
    return lambda request, reply: Reply(code, b"not now", dict(headers or {}))


def s3_error(status, code):
    return lambda request, reply: error(status, code)


def before_headers(then):
    return lambda request, reply: replace(reply, stop_at=-1, then=then)


def in_body(then, *, after=None):
    """Stops after so many bytes, or half of them."""

    def fault(request, reply):
        stop_at = len(reply.body) // 2 if after is None else after
        return replace(reply, stop_at=stop_at, then=then) if stop_at < len(reply.body) else reply

    return fault


def redirect(base, code=302):
    return lambda request, reply: Reply(code, headers={"Location": base + request.target})


def one_in_five(seed):
    """A fault and its condition. No path fails twice in a row, which keeps the pauses short."""
    rng, last_failed = random.Random(seed), set()
    kinds = [
        before_headers("reset"),
        before_headers("close"),
        in_body("close"),
        in_body("reset"),
        status(429, {"Retry-After": 0}),
        status(500),
        status(503),
    ]

    def when(request):
        key = request.path, request.start
        fails = key not in last_failed and rng.random() < 0.2
        (last_failed.add if fails else last_failed.discard)(key)
        return fails

    return (lambda request, reply: rng.choice(kinds)(request, reply)), when
