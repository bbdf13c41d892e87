"""Installs etcd, MinIO, protoc and Java from conda-forge into a folder, with no need for conda or root."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

PACKAGES = ["etcd ==3.4.16", "minio-server ==2025.01.20.14.49.07", "libprotobuf ==7.35.1", "openjdk ==17.0.18"]


async def main(prefix: Path) -> None:
    records = await solve(["conda-forge"], PACKAGES, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
    # The interpreter's own shutdown does not wait for rattler's threads.
    os._exit(0)
