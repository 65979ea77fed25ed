"""Real servers: nginx, and SeaweedFS for S3."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions
import pytest
import trustme

from .server import HANG

_DEV_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shardline-dev"
_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(_DEV_CACHE / "seaweedfs" / "bin")])
_SERVICES = ["master", "volume", "filer", "s3"]
NGINX, WEED = (shutil.which(name, path=_PATH) for name in ("nginx", "weed"))
GET_WEED = f"micromamba create -p {_DEV_CACHE / 'seaweedfs'} -c conda-forge seaweedfs"


# Below those that the system hands out, one of which could be taken before the program binds it.
_ports = itertools.count(12_000 + os.getpid() % 1000 * 20)


def _is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    # SeaweedFS names a socket after it, which other network namespaces see too.
    return not any(Path("/tmp").glob(f"seaweedfs-*-{port}.sock"))


class _Program:
    def _reserve_ports(self, count):
        """Holds the UDP port of each number, so that no other worker takes that number."""
        self._reserved = {}
        while len(self._reserved) < count:
            port, holder = next(filter(_is_free, _ports)), socket.socket(type=socket.SOCK_DGRAM)
            try:
                holder.bind(("127.0.0.1", port))
                self._reserved[port] = holder
            except OSError:
                holder.close()
        return list(self._reserved)

    def _start(self, folder, command):
        self._log = folder / "output.log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log
            )

    def ready(self):
        deadline = time.monotonic() + HANG
        while True:
            try:
                self._try_out()
                return self
            except (OSError, botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                if self._process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"the server did not start:\n{self._log.read_text()[-3000:]}")
                time.sleep(0.05)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        for holder in self._reserved.values():
            holder.close()


class Nginx(_Program):
    """Serves `root` at `url`, and at `tls_url` with a certificate that `ca_bundle` vouches for."""

    def __init__(self, folder):
        self._port, tls_port = self._reserve_ports(2)
        self.url, self.tls_url = f"http://127.0.0.1:{self._port}", f"https://127.0.0.1:{tls_port}"
        self.root, self.ca_bundle = folder / "root", folder / "ca.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_bundle)
        certificate = authority.issue_cert("127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        (folder / "nginx.conf").write_text(f"""
            daemon off;
            master_process off;
            pid nginx.pid;
            events {{}}
            http {{
                access_log off;
                {" ".join(f"{kind}_temp_path temp;" for kind in kinds)}
                server {{
                    listen 127.0.0.1:{self._port};
                    listen 127.0.0.1:{tls_port} ssl;
                    ssl_certificate server.pem;
                    ssl_certificate_key server.pem;
                    root root;
                    # A client that accepts gzip gets neither ranges nor a length.
                    gzip on;
                    gzip_types *;
                }}
            }}
        """)
        self._start(folder, [NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])

    def _try_out(self):
        socket.create_connection(("127.0.0.1", self._port)).close()


class Seaweed(_Program):
    """An S3 server that checks signatures. Anyone may read s3://bucket/public/."""

    KEY, SECRET = "AKIDTESTER", "hunter2/of+the/tester"
    READER_KEY, READER_SECRET = "AKIDREADER", "hunter2-of-the-reader"

    def __init__(self, folder):
        names = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
        ports = dict(zip(names, self._reserve_ports(len(names)), strict=True))
        self._ports = ports
        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        self.options = {
            "endpoint": self.url,
            "access_key_id": self.KEY,
            "secret_access_key": self.SECRET,
        }
        self.client = boto3.Session(self.KEY, self.SECRET, region_name="us-east-1").client(
            "s3",
            endpoint_url=self.url,
            config=botocore.config.Config(
                signature_version="s3v4", retries={"total_max_attempts": 1}, proxies={}
            ),
        )
        identities = [
            _identity("tester", ["Admin", "Read", "List", "Write"], self.KEY, self.SECRET),
            _identity("reader", ["Read"], self.READER_KEY, self.READER_SECRET),
            {"name": "anonymous", "actions": ["Read:bucket/public/*"]},
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        flags = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "volume.minFreeSpace": 0,
            "volume.max": 30,
            "filer": "true",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        self._start(folder, [WEED, "server", *(f"-{n}={value}" for n, value in flags.items())])

    def __exit__(self, *_):
        super().__exit__()
        for service in _SERVICES:
            port = self._ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)

    def _try_out(self):
        if not self.client.list_buckets()["Buckets"]:
            self.client.create_bucket(Bucket="bucket")
        self.put("ready", b"yes")

    def put(self, key, data):
        self.client.put_object(Bucket="bucket", Key=key, Body=data)
        return f"s3://bucket/{key}"


def _identity(name, actions, key, secret):
    credentials = [{"accessKey": key, "secretKey": secret}]
    return {"name": name, "actions": actions, "credentials": credentials}
