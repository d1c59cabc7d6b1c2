"""A real S3 server (MinIO) on loopback, with keys made for the occasion."""

import base64
import hashlib
import os
import secrets
import socket
import subprocess
import time

import httpx
import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class S3Server:
    def __init__(self, tools, folder):
        self.program = tools / "s3" / "bin" / "minio"
        if not self.program.exists():
            pytest.skip("no S3 server here: run .ci/setup/s3.sh")
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.key, self.secret = secrets.token_hex(8), secrets.token_hex(16)

    def environment(self, endpoint=None):
        """Everything points at loopback, so that even a fault could not go looking for cloud credentials."""
        return {
            "AWS_ENDPOINT_URL": endpoint or self.url,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_METADATA_ENDPOINT": endpoint or self.url,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def start(self):
        settings = {
            "HOME": str(self.folder),
            "PATH": os.defpath,
            "MINIO_ROOT_USER": self.key,
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CI_CD": "on",  # Keeps it from reserving gigabytes of memory.
            "MINIO_API_REQUESTS_MAX": "1000",
        }
        command = [self.program, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", self.folder / "data"]
        with open(self.folder / "server.log", "ab") as log:
            self.process = subprocess.Popen(command, env=settings, stdout=log, stderr=log)
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline and self.process.poll() is None:
            try:
                if httpx.get(f"{self.url}/minio/health/cluster", trust_env=False).is_success:
                    return
            except httpx.TransportError:
                pass
            time.sleep(0.1)
        self.kill()
        raise AssertionError((self.folder / "server.log").read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def new_bucket(self, versioned=False):
        name = "b" + secrets.token_hex(6)
        self._put(name)
        if versioned:
            self.set_versioning(name, "Enabled")
        return name

    def set_versioning(self, bucket, status):
        self._put(
            f"{bucket}?versioning=", f"<VersioningConfiguration><Status>{status}</Status></VersioningConfiguration>"
        )

    def _put(self, path, body=""):
        digest = base64.b64encode(hashlib.md5(body.encode()).digest()).decode()
        command = ["curl", "-q", "-sS", "--fail-with-body", "--noproxy", "*", "-X", "PUT", "--data-binary", body]
        command += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{self.key}:{self.secret}"]
        command += ["-H", f"Content-MD5: {digest}", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        done = subprocess.run([*command, f"{self.url}/{path}"], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
