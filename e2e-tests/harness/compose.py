"""docker-compose.yml with several replicas of each service, on images built from the programs at hand."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

from .lake import Lake
from .process import ACCESS_KEY, DEPLOY_TOOLS, ROOT, SECRET_KEY, free_address, http_get, wait_until
from .stores import Store

SCALE = {"catalog": 2, "coordinator": 2, "compaction": 2, "query": 3}


def output(*command: object, **options: Any) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed: {done.stderr[-4000:]}")
    return str(done.stdout)


def addresses_are_settled() -> bool:
    """Whether the kernel has confirmed the IPv6 address of each container's interface, which takes a second or so.

    Chromium aborts all its requests with ERR_NETWORK_CHANGED whenever an address appears.
    """
    addresses, tentative = Path("/proc/net/if_inet6"), 0x40
    lines = addresses.read_text().splitlines() if addresses.exists() else []
    return not any(int(line.split()[4], 16) & tentative and "veth" in line for line in lines)


class Container:
    """A replica in a container. Tests reach it at its address on Docker's bridge, which works only on Linux."""

    def __init__(self, role: str, name: str) -> None:
        self.program, self.name = f"tarn-{role}", name
        self._wait()

    def inspect(self) -> Any:
        return json.loads(output("docker", "inspect", self.name))[0]

    def _wait(self) -> None:
        [network] = self.inspect()["NetworkSettings"]["Networks"].values()
        self.grpc, self.http = f"{network['IPAddress']}:32010", f"http://{network['IPAddress']}:19120"
        wait_until(lambda: http_get(f"{self.http}/readyz")[0] == 200, self.name)

    def start(self) -> None:
        output("docker", "start", self.name)
        self._wait()

    def kill(self) -> None:
        output("docker", "kill", self.name)
        output("docker", "wait", self.name)

    def stop(self) -> int:
        output("docker", "stop", self.name)
        return int(output("docker", "wait", self.name))

    def logged(self) -> str:
        return subprocess.run(["docker", "logs", self.name], capture_output=True, text=True, check=True).stderr


class Stack:
    """A Compose stack with a project name and ports of its own, so that a developer's stack is left alone."""

    def __init__(self) -> None:
        self.flight, self.http, self.minio = free_address(), free_address(), Store(free_address())
        images = output(sys.executable, ROOT / "deploy/stand_ins.py").split()
        self.environment = {
            name: value for name, value in os.environ.items() if name.startswith(("DOCKER_", "PATH", "HOME"))
        }
        self.environment |= dict(image.split("=") for image in images) | {
            "COMPOSE_PROJECT_NAME": f"tarn-test-{uuid.uuid4().hex[:8]}",
            "TARN_FLIGHT_PORT": self.flight.split(":")[1],
            "TARN_HTTP_PORT": self.http.split(":")[1],
            "MINIO_PORT": self.minio.address.split(":")[1],
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            # The tests' tables are small, and should still be spread.
            "TARN_DISTRIBUTE_ABOVE": "1MiB",
        }
        if image := os.environ.get("TARN_TEST_IMAGE"):
            self.environment["TARN_IMAGE"] = image

    def compose(self, *arguments: object, **options: Any) -> str:
        command = [DEPLOY_TOOLS / "docker-compose", "--env-file", os.devnull, *arguments]
        return output(*command, env=self.environment, cwd=ROOT, **options)

    def up(self) -> None:
        scale = [f"--scale={role}={count}" for role, count in SCALE.items()]
        # If all else is running, there is no need to wait for Docker's health checks.
        which = ["--detach", "--no-deps", *SCALE] if self.compose("ps", "-q", "proxy") else ["--wait"]
        self.compose("up", "--no-build", *scale, *which)

    def close(self) -> None:
        self.compose("down", "--volumes", "--timeout=0")


class ComposeLake(Lake):
    """A new lake in a stack, whose etcd, MinIO and proxy stay up. Clients come through the proxy."""

    def __init__(self, stack: Stack, **environment: str) -> None:
        super().__init__()
        name = uuid.uuid4().hex
        self.stack, self.warehouse = stack, f"tarn/{name}"
        self.environment = {"TARN_ETCD_PREFIX": f"/{name}", "TARN_WAREHOUSE": f"s3://{self.warehouse}"} | environment
        stack.environment |= self.environment
        self.start()

    def start(self) -> None:
        self.stack.up()
        self.services = [
            Container(role, name) for role in SCALE for name in self.stack.compose("ps", "-q", role).split()
        ]
        self.wait_for_discovery()
        wait_until(addresses_are_settled, "the new containers' network interfaces")

    @property
    def uri(self) -> str:
        return f"grpc://{self.stack.flight}"

    @property
    def http(self) -> str:
        return f"http://{self.stack.http}"

    def close(self) -> None:
        self.disconnect()
        for name in self.environment:
            del self.stack.environment[name]
        output("docker", "rm", "--force", "--volumes", *(service.name for service in self.services))
