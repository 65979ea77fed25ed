"""As much of each store's protocol as the tests need. Listings come in short pages at first."""

import base64
import gzip
import hmac
import itertools
import re
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit
from xml.sax.saxutils import escape

from .server import MIB, Blob, Reply, Server

PAGE = 3


def _tag(name, *children):
    return f"<{name}>{''.join(map(str, children))}</{name}>"


def _xml(text):
    body = f'<?xml version="1.0" encoding="utf-8"?>{text}'.encode()
    return Reply(200, body, {"Content-Type": "application/xml"})


def error(status, code):
    return Reply(status, _tag("Error", _tag("Code", code)).encode())


def _page(objects, root, prefix, delimiter, marker, size):
    """Names under `root` with their blobs, or with None for folders, and the next marker."""
    entries = {}
    for path, blob in objects.items():
        if path.startswith(root + prefix):
            rest = path.removeprefix(root + prefix)
            head, found, _ = rest.partition(delimiter) if delimiter else (rest, "", "")
            entries[prefix + head + found] = None if found else blob
    first = int(marker or 0)
    names = sorted(entries, key=str.encode)
    page = {name: entries[name] for name in names[first : first + size]}
    return page, first + size if first + size < len(names) else None


class Buckets(Server):
    """S3's REST interface, which is also GCS's XML API. It checks no signature."""

    MAX_PAGE, MIN_PART = 1000, 5 * MIB
    DOMAIN = "store.invalid"
    """Under this name, through a proxy, it refuses path-style requests."""

    def __init__(self):
        super().__init__()
        self.page, self.uploads, self._ids = PAGE, {}, itertools.count(1)

    def answer(self, request):
        bucket, found, _ = request.headers["Host"].partition(f".{self.DOMAIN}")
        if request.headers["Host"] == self.DOMAIN:
            return error(400, "PathStyleRequestNotAllowed")
        return self.answer_for(request, f"/{bucket}" * bool(found) + request.path)

    def answer_for(self, request, path):
        if {"uploads", "uploadId"} & set(request.query):
            return self._multipart(request, path)
        if "/" in path.strip("/"):
            return self.serve(request, path)
        return self.listing(request.query, path.rstrip("/") + "/")

    def _multipart(self, request, path):
        if "uploads" in request.query and request.method == "GET":
            return self._open_uploads(path.rstrip("/") + "/", request.query.get("prefix", ""))
        if "uploads" in request.query:
            self.uploads[upload := f"{next(self._ids):02}"] = path, {}
            return _xml(_tag("InitiateMultipartUploadResult", _tag("UploadId", upload)))
        if (upload := request.query["uploadId"]) not in self.uploads:
            return error(404, "NoSuchUpload")
        if request.method == "PUT":
            part = self.uploads[upload][1][request.query["partNumber"]] = Blob(request.body)
            return Reply(200, headers=self.headers_of(part))
        if request.method == "DELETE":
            del self.uploads[upload]
            return Reply(204)
        numbers = re.findall(r"<PartNumber>(\d+)", request.body.decode())
        parts = [self.uploads[upload][1][number].data for number in numbers]
        if any(len(part) < self.MIN_PART for part in parts[:-1]):
            return error(400, "EntityTooSmall")
        if not self.may_write(request, self.objects.get(path)):
            return error(412, "PreconditionFailed")
        blob = self.objects[path] = Blob(b"".join(parts))
        del self.uploads[upload]
        return _xml(_tag("CompleteMultipartUploadResult", _tag("ETag", blob.validators["ETag"])))

    def _open_uploads(self, root, prefix):
        found = [
            _tag("Key", escape(path.removeprefix(root)))
            + _tag("UploadId", upload)
            + _tag("Initiated", f"{2000 if upload == 'old' else 2020}-01-01T00:00:00Z")
            for upload, (path, _) in self.uploads.items()
            if path.startswith(root + prefix)
        ]
        return _xml(_tag("ListMultipartUploadsResult", *(_tag("Upload", one) for one in found)))

    def listing(self, query, root):
        page, marker = _page(
            self.objects,
            root,
            query.get("prefix", ""),
            query.get("delimiter"),
            query.get("continuation-token"),
            self.page,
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
    def __init__(self):
        super().__init__()
        self.is_transcoding = False
        """Whether objects have Content-Encoding: gzip, and so come inflated, whole and unsized."""

    def serve(self, request, path):
        if self.is_transcoding and path in self.objects:
            return Reply(200, gzip.decompress(self.objects[path].data), framing="chunked")
        return super().serve(request, path)

    def may_write(self, request, old):
        generation = str(old.modified if old else 0)
        return request.headers["x-goog-if-generation-match"] in (None, generation)

    def headers_of(self, blob):
        return super().headers_of(blob) | {"x-goog-generation": blob.modified}


class Azure(Buckets):
    """Blob storage with the account in the path, as the Azurite emulator has it."""

    ACCOUNT, MAX_PAGE = "account", 5000

    def answer(self, request):
        if request.query.get("comp") in ("block", "blocklist"):
            return self._blocks(request, request.path.removeprefix(f"/{self.ACCOUNT}"))
        if request.method == "PUT" and request.headers["x-ms-blob-type"] != "BlockBlob":
            return Reply(400)
        if request.headers.get("Range", "").startswith("bytes=-"):
            return Reply(400, b"Azure has no suffix ranges")
        if request.query.get("comp") == "batch":
            return self._delete(re.findall(rf"DELETE /{self.ACCOUNT}(\S+)", request.body.decode()))
        return self.answer_for(request, request.path.removeprefix(f"/{self.ACCOUNT}"))

    def _blocks(self, request, path):
        blocks = self.uploads.setdefault(path, {})
        if request.query["comp"] == "block":
            blocks[request.query["blockid"]] = request.body
            return Reply(201)
        names = re.findall("<Uncommitted>(.*?)<", request.body.decode())
        del self.uploads[path]
        if not set(names) <= set(blocks):
            return error(400, "InvalidBlockList")
        blob = self.objects[path] = Blob(b"".join(map(blocks.get, names)))
        return Reply(201, headers=self.headers_of(blob))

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
            self.objects, root, prefix, query.get("delimiter"), query.get("marker"), self.page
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
