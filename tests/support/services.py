"""Real servers on 127.0.0.1, for the length of a test run. `.ci/install-services` installs them."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

HOST = "127.0.0.1"
PASSWORD = "s3cret-of-the-tests"
ACCESS_KEY = "key-of-the-tests"


def program(name):
    prefix = Path(os.environ.get("FAIRPIPE_SERVICES", Path.home() / ".cache/fairpipe/services"))
    folders = [os.environ["PATH"], prefix / "bin", f"{prefix}-npm/bin"]
    folders += ["/usr/sbin", *Path("/usr/lib/postgresql").glob("*/bin")]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        pytest.skip(f"{name} is not installed; .ci/install-services installs it")
    return Path(found).resolve()


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def refusing_port():
    """A port that is ours, on which nothing listens."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield held.getsockname()[1]


@contextmanager
def running(command, folder, is_ready, stop="kill", **options):
    with (folder / "log").open("wb") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, **options)
    try:
        deadline = time.monotonic() + 90
        while not is_ready():
            is_starting = server.poll() is None and time.monotonic() < deadline
            assert is_starting, (folder / "log").read_text()[-3000:]
            time.sleep(0.2)
        yield
    finally:
        getattr(server, stop)()
        server.wait()


@contextmanager
def postgres():
    """Gives the address of a server that demands PASSWORD."""
    psycopg = pytest.importorskip("psycopg")
    initdb, (port,) = program("initdb"), free_ports(1)
    address = f"postgresql://auditor@{HOST}:{port}/postgres"
    # PostgreSQL refuses to run as root.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}

    def is_ready():
        try:
            psycopg.connect(address, password=PASSWORD).close()
        except psycopg.OperationalError:
            return False
        return True

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, **user)
        options = ["-Uauditor", "-Ascram-sha-256", "--pwfile=password", "-EUTF8", "--no-locale"]
        command = [initdb, "-Ddata", "--no-sync", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, **user)
        command = [initdb.with_name("postgres"), "-Ddata", "-F", f"-h{HOST}", f"-p{port}", "-k", ""]
        with running(command, folder, is_ready, stop="terminate", **user):
            yield address


@contextmanager
def pgbouncer(address):
    """Gives the address of a pool in transaction mode, with one connection to that server."""
    bouncer, (port,), behind = program("pgbouncer"), free_ports(1), urlsplit(address).port
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    settings = f"""[databases]
postgres = host={HOST} port={behind}
[pgbouncer]
listen_addr = {HOST}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 1
"""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "users").write_text(f'"auditor" "{PASSWORD}"\n')
        (folder / "pool.ini").write_text(settings)
        with running([bouncer, "pool.ini"], folder, lambda: _listens(port), **user):
            yield address.replace(f":{behind}/", f":{port}/")


@contextmanager
def s3(bucket):
    """Gives the endpoint of a SeaweedFS server that demands the keys, and a client for it.

    Meanwhile the environment names that server and its keys, and no other.
    """
    from pyarrow.fs import S3FileSystem

    weed = program("weed")
    names = [
        f"{each}.port{kind}"
        for each in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    endpoint = f"http://{HOST}:{ports['s3.port']}"
    environment = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
    }

    def is_ready():
        try:
            socket.create_connection((HOST, ports["s3.port"])).close()
            client.create_dir(bucket)
            with client.open_output_stream(f"{bucket}/ready") as stream:
                stream.write(b"yes")
        except OSError:
            return False
        return True

    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        for variable, value in environment.items():
            patch.setenv(variable, value)
        patch.delenv("AWS_SESSION_TOKEN", raising=False)
        client = S3FileSystem(
            endpoint_override=endpoint,
            region="us-east-1",
            access_key=ACCESS_KEY,
            secret_key=PASSWORD,
            allow_bucket_creation=True,
        )
        folder = Path(name)
        keys = [{"accessKey": ACCESS_KEY, "secretKey": PASSWORD}]
        identity = {"name": "tests", "credentials": keys, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *(weed, "server", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=16"),
            *("-s3", "-s3.config=s3.json", f"-s3.ip.bind={HOST}", "-s3.port.iceberg=0"),
            *(f"-{each}.localSocket={folder}/{each}.sock" for each in ("s3", "filer")),
            *(f"-{option}={port}" for option, port in ports.items()),
            "-volume.max=32",
        ]
        try:
            with running(command, folder, is_ready):
                yield endpoint, client
        finally:
            for option, port in ports.items():
                Path(f"/tmp/seaweedfs-{option.split('.')[0]}-grpc-{port}.sock").unlink(
                    missing_ok=True
                )


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def google(bucket):
    """Gives the endpoint of an emulator of Google Cloud Storage, and a function that uploads."""
    pytest.importorskip("gcp_storage_emulator")
    import httpx

    (port,) = free_ports(1)
    endpoint = f"http://{HOST}:{port}"
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory"]
    command += [f"--host={HOST}", f"--port={port}", f"--default-bucket={bucket}"]

    def put(key, content):
        address = f"{endpoint}/upload/storage/v1/b/{bucket}/o"
        query = {"uploadType": "media", "name": key}
        headers = {"Content-Type": "application/octet-stream"}
        sent = httpx.post(address, params=query, content=content, headers=headers, trust_env=False)
        sent.raise_for_status()

    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        patch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
        with running(command, Path(name), lambda: _listens(port)):
            yield endpoint, put


@contextmanager
def azure(container):
    """Gives the endpoint of Azurite, and a function that uploads. The environment has its key."""
    from pyarrow.fs import AzureFileSystem

    (port,) = free_ports(1)
    command = [program("azurite-blob"), "--blobHost", HOST, "--blobPort", str(port)]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    key, server = base64.b64encode(PASSWORD.encode()).decode(), f"{HOST}:{port}"
    client = AzureFileSystem(
        "tests",
        account_key=key,
        blob_storage_scheme="http",
        blob_storage_authority=server,
        dfs_storage_scheme="http",
        dfs_storage_authority=server,
    )

    def put(name, content):
        with client.open_output_stream(f"{container}/{name}", compression=None) as stream:
            stream.write(content)

    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AZURITE_ACCOUNTS", f"tests:{key}")
        patch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "tests")
        patch.setenv("AZURE_STORAGE_ACCOUNT_KEY", key)
        with running(command, Path(name), lambda: _listens(port)):
            client.create_dir(container)
            yield f"http://{server}", put
