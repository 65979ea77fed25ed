"""A stand-in for the Hugging Face Hub and its CDN."""

import json
import re
from urllib.parse import quote, unquote, urlencode, urlsplit

from .server import Reply, Server
from .stand_ins import PAGE

_NAME = "/[^/]+/[^/]+"
_NOT_FOUND = Reply(404, b"Entry not found", {"X-Error-Code": "EntryNotFound"})


class Hub(Server):
    """Objects are named /REPOSITORY/REVISION/PATH or /buckets/NAME/PATH, and `files` sends them."""

    MAX_PAGE = 1000

    def __init__(self, files):
        super().__init__()
        self.files, self.objects = files, files.objects
        self.refusal, self.page = 401, PAGE
        self.signature = "hunter2-of-the-cdn"
        """Changing it is as if an hour had passed."""
        self.in_git = ()
        """Suffixes of files that are so small that the Hub itself sends them."""
        files.admits = self._is_signed

    @property
    def resolves(self):
        """The paths of the requests that count towards the Hub's limit."""
        return [request.path for request in self.log if "/resolve/" in request.path]

    def _is_signed(self, request):
        signed_range = request.query.get("Range")
        is_for_range = signed_range in (None, request.headers["Range"])
        return request.query.get("Signature") == self.signature and is_for_range

    def answer(self, request):
        # A revision may hold slashes, so the path is split before it is unquoted.
        path = urlsplit(request.target).path
        if path.startswith("/api/resolve-cache/"):
            return self.serve(request, request.path.removeprefix("/api/resolve-cache"))
        if tree := re.fullmatch(f"/api(/buckets{_NAME})/tree/?([^/]*)", path):
            return self._tree(request, f"{tree[1]}/", unquote(tree[2]))
        if tree := re.fullmatch(f"/api/(datasets|models)({_NAME})/tree/([^/]+)/?(.*)", path):
            kind, repository, revision, folder = map(unquote, tree.groups())
            root = f"{'/datasets' * (kind == 'datasets')}{repository}/{revision}/"
            return self._tree(request, root, folder.rstrip("/") + "/" if folder else "")
        file = re.fullmatch(f"((?:/datasets|/buckets)?{_NAME})/resolve/(.+)", path)
        if not file or (name := "/".join(map(unquote, file.groups()))) not in self.objects:
            return _NOT_FOUND
        if name.endswith(self.in_git):
            return Reply(307, headers={"Location": f"/api/resolve-cache{quote(name)}"})
        signed = {"Signature": self.signature, "Range": request.headers["Range"]}
        query = urlencode({key: value for key, value in signed.items() if value})
        return Reply(302, b"Found", {"Location": f"{self.files.url}{quote(name)}?{query}"})

    def _tree(self, request, root, prefix):
        entries = {}
        for path, blob in self.objects.items():
            if path.startswith(root + prefix):
                parts = path.removeprefix(root + prefix).split("/")
                depth = len(parts) if request.query.get("recursive", "").lower() == "true" else 1
                for end in range(1, depth + 1):
                    name = prefix + "/".join(parts[:end])
                    file = {"type": "file", "size": len(blob.data), "oid": blob.digest}
                    entries[name] = file if end == len(parts) else {"type": "directory"}
        if not entries and not root.startswith("/buckets"):
            return _NOT_FOUND
        first = int(request.query.get("cursor", 0))
        names = sorted(entries)[first : first + self.page]
        headers = {"Content-Type": "application/json"}
        if first + self.page < len(entries):
            query = urlencode(request.query | {"cursor": first + self.page})
            headers["Link"] = f'<{self.url}{urlsplit(request.target).path}?{query}>; rel="next"'
        page = [entries[name] | {"path": name} for name in names]
        return Reply(200, json.dumps(page).encode(), headers)
