"""Credentials from the caller's function or session, and from the stores' own libraries."""

import datetime
import functools
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from shardline._options import encode

Callback = Callable[[], str]
"""Gives fresh credentials, as JSON under the names of `storage_options`."""

# The names that boto3 and AWS's token service use.
_SYNONYMS = {
    "access_key": "access_key_id",
    "accesskeyid": "access_key_id",
    "aws_access_key_id": "access_key_id",
    "aws_secret_access_key": "secret_access_key",
    "secret_key": "secret_access_key",
    "secretaccesskey": "secret_access_key",
    "aws_session_token": "token",
    "session_token": "token",
    "sessiontoken": "token",
    "expiration": "expires_at",
}
_NAMES = {*_SYNONYMS.values(), "sas_token", "account_key", "headers"}
_ASK_THE_MACHINE = ("iam-role", "container-role")


def callback_for(source: Any) -> Callback:
    if hasattr(source, "get_credentials"):
        source = _AwsSession(source)
    elif hasattr(source, "before_request"):
        source = functools.partial(_google_token, source)
    elif not callable(source):
        raise TypeError(
            "credentials must be a function, a boto3 session or google-auth's credentials"
        )
    return functools.partial(_ask, source)


def options_of(source: Any) -> dict[str, str]:
    """A boto3 session's profile also says where its keys are to go."""
    profile = getattr(source, "profile_name", None) or getattr(source, "profile", "")
    return {"profile": str(profile)} if profile in getattr(source, "available_profiles", ()) else {}


def from_sdk(scheme: str, about: str) -> tuple[str, Callback] | None:
    """Options and credentials for an AWS profile, a Google file or a login to the Hub.

    Gives None if the library for that is not installed.
    """
    try:
        options, source = {"s3": _aws_profile, "gs": _google_file, "hf": _hub_login}[scheme](about)
    except ImportError:
        return None
    return encode(options), callback_for(source)


def _ask(source: Callable[[], Any]) -> str:
    given = source()
    if hasattr(given, "get_frozen_credentials"):
        given = given.get_frozen_credentials()
    if hasattr(given, "_asdict"):
        given = given._asdict()
    if isinstance(given, str):
        given = {"token": given}
    if not isinstance(given, Mapping):
        raise TypeError(f"credentials gave a {type(given).__name__}, not a token or a dict")
    renamed = {_SYNONYMS.get(name.lower(), name): value for name, value in given.items()}
    known = {name: value for name, value in renamed.items() if name in _NAMES}
    if isinstance(known.get("expires_at"), datetime.datetime):
        known["expires_at"] = known["expires_at"].timestamp()
    if not known.keys() - {"expires_at"}:
        raise ValueError(f"credentials gave a dict with none of {sorted(_NAMES)}")
    return encode(known)


class _AwsSession:
    """A session that can be pickled. Another process renews its keys through the same profile."""

    def __init__(self, session: Any) -> None:
        self._session = session

    def __call__(self) -> Any:
        return self._session.get_credentials()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if not hasattr(self._session, "available_profiles"):
            return _AwsSession, (self._session,)
        found = self._session.get_credentials()
        keys = found and found.get_frozen_credentials()._asdict()
        method = found.method if hasattr(found, "refresh_needed") else None
        return _AwsCopy, (options_of(self._session).get("profile"), method, keys)


class _AwsCopy:
    def __init__(self, profile: str | None, method: str | None, keys: Any) -> None:
        self._profile, self._method, self._keys = profile, method, keys

    def __call__(self) -> Any:
        return self._renewing or self._keys

    def __reduce__(self) -> tuple[Any, ...]:
        return _AwsCopy, (self._profile, self._method, self._keys)

    @functools.cached_property
    def _renewing(self) -> Any:
        """None if the profile leads to other credentials than the session had."""
        found = self._method and _botocore_session(self._profile, self._method).get_credentials()
        return found if found and found.method == self._method else None


def _botocore_session(profile: str | None, method: str | None = None) -> Any:
    import botocore.session

    # Naming a profile would shut out the environment's web identity, which the session may use.
    is_usual = method is not None and profile == os.environ.get("AWS_PROFILE", "default")
    session = botocore.session.Session(profile=None if is_usual else profile)
    for name in _ASK_THE_MACHINE:
        if name != method:
            session.get_component("credential_provider").remove(name)
    return session


def _aws_profile(profile: str) -> tuple[dict[str, Any], Any]:
    from botocore.exceptions import BotoCoreError

    try:
        session = _botocore_session(profile)
        name = session.get_scoped_config().get("services")
    except BotoCoreError as error:
        # Its cause repeats the line, which may be a secret.
        raise ValueError(f"the AWS profile {profile!r} cannot be used: {error}") from None
    services = session.full_config["services"].get(name)
    if name and not services:
        raise ValueError(f"the AWS profile {profile!r} needs a section [services {name}]")
    return {"endpoint": ((services or {}).get("s3") or {}).get("endpoint_url")}, session


def _google_file(path: str) -> tuple[dict[str, Any], Any]:
    import google.auth.transport.requests

    # It warns against files from strangers. With no scopes, it does not look up the project.
    load: Any = google.auth.load_credentials_from_file
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return {}, load(path)[0]
    except google.auth.exceptions.GoogleAuthError as error:
        raise ValueError(f"the Google credentials in {path!r} cannot be used: {error}") from None


def _google_token(credentials: Any) -> dict[str, Any]:
    import google.auth.transport.requests

    if getattr(credentials, "requires_scopes", False):
        credentials = credentials.with_scopes(["https://www.googleapis.com/auth/cloud-platform"])
    try:
        credentials.refresh(google.auth.transport.requests.Request())
    except google.auth.exceptions.RefreshError:
        if not credentials.valid:  # They may be a plain token.
            raise
    expiry = credentials.expiry and credentials.expiry.replace(tzinfo=datetime.UTC)
    return {"token": credentials.token, "expires_at": expiry}


def _hub_login(_: str) -> tuple[dict[str, Any], Any]:
    from huggingface_hub import get_token

    return {}, lambda: get_token() or {"headers": {}}
