"""Stand-ins for the services that hand out credentials. Each reply has new ones."""

import itertools
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

from .server import Reply, Server


def _json(value):
    return Reply(200, json.dumps(value).encode(), {"Content-Type": "application/json"})


class _Issuer(Server):
    def __init__(self, lifetime=6 * 3600):
        super().__init__()
        self.lifetime, self._numbers = lifetime, itertools.count(1)

    def _expiry(self):
        return f"{datetime.now(UTC) + timedelta(seconds=self.lifetime):%Y-%m-%dT%H:%M:%SZ}"

    def _keys(self):
        return {
            "AccessKeyId": f"AKID{next(self._numbers)}",
            "SecretAccessKey": "hunter2-role",
            "Expiration": self._expiry(),
        }


class Metadata(_Issuer):
    """EC2's instance metadata service, version 2."""

    def answer(self, request):
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            return Reply(200, b"session")
        if request.headers["X-aws-ec2-metadata-token"] != "session":
            return Reply(401)
        roles = "/latest/meta-data/iam/security-credentials/"
        if request.path == f"{roles}trainer":
            return _json(self._keys() | {"Code": "Success", "Token": "token-of-the-role"})
        return Reply(200, b"trainer") if request.path == roles else Reply(404)


class Sts(_Issuer):
    """AWS's token service, for AssumeRole and AssumeRoleWithWebIdentity."""

    def answer(self, request):
        action = (request.query | dict(parse_qsl(request.body.decode())))["Action"]
        keys = self._keys() | {"SessionToken": "token-of-the-role"}
        inner = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        result = f"<{action}Result><Credentials>{inner}</Credentials></{action}Result>"
        return Reply(200, f"<{action}Response>{result}</{action}Response>".encode())


class OAuth(_Issuer):
    """An OAuth token endpoint, and Google's for impersonating a service account."""

    def answer(self, request):
        if request.path.endswith(":generateAccessToken"):
            if not request.headers["Authorization"].startswith("Bearer hunter2-"):
                return Reply(401)
            return _json({"accessToken": "hunter2-impersonated", "expireTime": self._expiry()})
        token = f"hunter2-{next(self._numbers)}"
        return _json({"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime})
