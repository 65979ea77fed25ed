"""As much of each store's protocol as the tests need. Listings come in short pages."""

import base64
import hmac
import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, unquote, urlencode, urlsplit
from xml.sax.saxutils import escape

from .server import Reply, Server

PAGE = 3


def _tag(name, *children):
    return f"<{name}>{''.join(map(str, children))}</{name}>"


def _xml(text):
    body = f'<?xml version="1.0" encoding="utf-8"?>{text}'.encode()
    return Reply(200, body, {"Content-Type": "application/xml"})


def _page(objects, root, prefix, delimiter, marker):
    """Names under `root` with their blobs, or with None for folders, and the next marker."""
    entries = {}
    for path, blob in objects.items():
        if path.startswith(root + prefix):
            rest = path.removeprefix(root + prefix)
            head, found, _ = rest.partition(delimiter) if delimiter else (rest, "", "")
            entries[prefix + head + found] = None if found else blob
    first = int(marker or 0)
    names = sorted(entries, key=str.encode)
    page = {name: entries[name] for name in names[first : first + PAGE]}
    return page, first + PAGE if first + PAGE < len(names) else None


class Buckets(Server):
    """S3's REST interface, which is also GCS's XML API. It checks no signature."""

    def answer(self, request):
        return self.answer_for(request, request.path)

    def answer_for(self, request, path):
        if "/" in path.strip("/"):
            return self.serve(request, path)
        return self.listing(request.query, path.rstrip("/") + "/")

    def listing(self, query, root):
        page, marker = _page(
            self.objects,
            root,
            query.get("prefix", ""),
            query.get("delimiter"),
            query.get("continuation-token"),
        )
        parts = [_tag("IsTruncated", "true" if marker else "false")]
        for name, blob in page.items():
            if blob:
                modified = datetime.fromtimestamp(blob.modified, UTC)
                details = [
                    _tag("Key", escape(name)),
                    _tag("LastModified", f"{modified:%Y-%m-%dT%H:%M:%S}.000Z"),
                    _tag("ETag", blob.validators["ETag"]),
                    _tag("Size", len(blob.data)),
                ]
                parts.append(_tag("Contents", *details))
        folders = [name for name, blob in page.items() if not blob]
        parts += [_tag("CommonPrefixes", _tag("Prefix", escape(name))) for name in folders]
        parts += [_tag("NextContinuationToken", marker)] if marker else []
        return _xml(_tag("ListBucketResult", *parts))


class Gcs(Buckets):
    def answer(self, request):
        if request.headers["x-goog-if-generation-match"] == "0" and request.path in self.objects:
            return Reply(412)
        return super().answer(request)

    def headers_of(self, blob):
        return super().headers_of(blob) | {"x-goog-generation": blob.modified}


class Azure(Buckets):
    """Blob storage with the account in the path, as the Azurite emulator has it."""

    ACCOUNT = "account"

    def answer(self, request):
        if request.method == "PUT" and request.headers["x-ms-blob-type"] != "BlockBlob":
            return Reply(400)
        if request.headers.get("Range", "").startswith("bytes=-"):
            return Reply(400, b"Azure has no suffix ranges")
        if request.query.get("comp") == "batch":
            return self._delete(re.findall(rf"DELETE /{self.ACCOUNT}(\S+)", request.body.decode()))
        return self.answer_for(request, request.path.removeprefix(f"/{self.ACCOUNT}"))

    def _delete(self, paths):
        """The answer to a Blob Batch request."""
        if len(paths) > 256:
            return Reply(400)
        parts = [
            f"--end\r\nContent-Type: application/http\r\nContent-ID: {number}\r\n\r\nHTTP/1.1 "
            f"{'202 Accepted' if self.objects.pop(unquote(path), None) else '404 Not Found'}"
            "\r\nContent-Length: 0\r\n\r\n"
            for number, path in enumerate(paths)
        ]
        body = "".join([*parts, "--end--\r\n"]).encode()
        return Reply(202, body, {"Content-Type": "multipart/mixed; boundary=end"})

    def listing(self, query, root):
        if (query.get("restype"), query.get("comp")) != ("container", "list"):
            return Reply(400)
        prefix = query.get("prefix", "")
        page, marker = _page(
            self.objects, root, prefix, query.get("delimiter"), query.get("marker")
        )
        parts = []
        for name, blob in page.items():
            if blob:
                properties = _tag(
                    "Properties",
                    _tag("Last-Modified", blob.validators["Last-Modified"]),
                    # Unlike the header, a listing's ETag has no quotes.
                    _tag("Etag", blob.digest),
                    _tag("Content-Length", len(blob.data)),
                    _tag("Content-Type", "application/octet-stream"),
                )
                parts.append(_tag("Blob", _tag("Name", escape(name)), properties))
        folders = [name for name, blob in page.items() if not blob]
        parts += [_tag("BlobPrefix", _tag("Name", escape(name))) for name in folders]
        blobs, following = _tag("Blobs", *parts), _tag("NextMarker", marker or "")
        return _xml(_tag("EnumerationResults", _tag("Prefix", escape(prefix)), blobs, following))

    @classmethod
    def is_signed_with(cls, key, request):
        """Checks a Shared Key signature."""
        headers = {name.lower(): value for name, value in request.headers.items()}
        if headers.get("content-length") == "0":
            del headers["content-length"]
        standard = (
            "content-encoding content-language content-length content-md5 content-type date "
            "if-modified-since if-match if-none-match if-unmodified-since range"
        )
        lines = [
            request.method,
            *(headers.get(name, "") for name in standard.split()),
            *(f"{name}:{headers[name]}" for name in sorted(headers) if name.startswith("x-ms-")),
            f"/{cls.ACCOUNT}{urlsplit(request.target).path}",
            *(f"{name}:{value}" for name, value in sorted(request.query.items())),
        ]
        digest = hmac.digest(base64.b64decode(key), "\n".join(lines).encode(), "sha256")
        signature = base64.b64encode(digest).decode()
        return headers.get("authorization") == f"SharedKey {cls.ACCOUNT}:{signature}"


class Hub(Server):
    """The Hugging Face Hub. Objects are named /REPOSITORY/REVISION/PATH, and `files` sends them."""

    SIGNATURE = "hunter2-of-the-cdn"

    def __init__(self, files):
        super().__init__()
        self.files, self.objects = files, files.objects
        self.refusal = 401
        files.admits = lambda request: request.query.get("Signature") == self.SIGNATURE

    def answer(self, request):
        # A revision may hold slashes, so the path is split before it is unquoted.
        path = urlsplit(request.target).path
        if tree := re.fullmatch(r"/api/(datasets|models)(/[^/]+/[^/]+)/tree/([^/]+)/?(.*)", path):
            kind, repository, revision, folder = map(unquote, tree.groups())
            root = f"{'/datasets' * (kind == 'datasets')}{repository}/{revision}/"
            return self._tree(request, root, folder.rstrip("/") + "/" if folder else "")
        file = re.fullmatch(r"((?:/datasets)?/[^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        if not file or (name := "/".join(map(unquote, file.groups()))) not in self.objects:
            return Reply(404, b"Entry not found", {"X-Error-Code": "EntryNotFound"})
        location = f"{self.files.url}{quote(name)}?Signature={self.SIGNATURE}"
        return Reply(302, b"Found. Redirecting", {"Location": location})

    def _tree(self, request, root, folder):
        entries = {}
        for path, blob in self.objects.items():
            if path.startswith(root + folder):
                parts = path.removeprefix(root + folder).split("/")
                depth = len(parts) if request.query.get("recursive", "").lower() == "true" else 1
                for end in range(1, depth + 1):
                    name = folder + "/".join(parts[:end])
                    file = {"type": "file", "size": len(blob.data), "oid": blob.digest}
                    entries[name] = file if end == len(parts) else {"type": "directory", "size": 0}
        if not entries:
            return Reply(404, b"Entry not found", {"X-Error-Code": "EntryNotFound"})
        first = int(request.query.get("cursor", 0))
        page = [entries[name] | {"path": name} for name in sorted(entries)[first : first + PAGE]]
        headers = {"Content-Type": "application/json"}
        if first + PAGE < len(entries):
            query = urlencode(request.query | {"cursor": first + PAGE})
            headers["Link"] = f'<{self.url}{urlsplit(request.target).path}?{query}>; rel="next"'
        return Reply(200, json.dumps(page).encode(), headers)


class AisTarget(Server):
    """The AIStore node that holds an object. It names versions by checksum alone."""

    def answer(self, request):
        return self.serve(request, request.path.removeprefix("/v1/objects"))

    def headers_of(self, blob):
        return {"Ais-Checksum-Type": "md5", "Ais-Checksum-Value": blob.digest}


class AisGateway(Buckets):
    def __init__(self, target):
        super().__init__()
        self.target, self.objects = target, target.objects
        self.refusal = 401

    def answer(self, request):
        if re.fullmatch("/s3/[^/]+/?", request.path):
            return self.answer_for(request, request.path.removeprefix("/s3"))
        if request.path.startswith("/v1/objects/") and request.query.get("provider") == "ais":
            return Reply(307, headers={"Location": f"{self.target.url}{request.target}&pid=gate"})
        return Reply(400)


class Metadata(Server):
    """EC2's instance metadata service, version 2."""

    def __init__(self, key, secret):
        super().__init__()
        expiry = datetime.now(UTC) + timedelta(hours=6)
        self.role = {
            "Code": "Success",
            "AccessKeyId": key,
            "SecretAccessKey": secret,
            "Token": "token-of-the-role",
            "Expiration": f"{expiry:%Y-%m-%dT%H:%M:%SZ}",
        }

    def answer(self, request):
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            return Reply(200, b"session")
        if request.headers["X-aws-ec2-metadata-token"] != "session":
            return Reply(401)
        roles = "/latest/meta-data/iam/security-credentials/"
        bodies = {roles: "trainer", f"{roles}trainer": json.dumps(self.role)}
        return Reply(200, bodies[request.path].encode()) if request.path in bodies else Reply(404)
