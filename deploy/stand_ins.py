"""Builds images for docker-compose.yml from the programs at hand, for a machine that reaches no registry.

Each is `FROM scratch`, with stripped programs and their libraries. It prints the variables that name the images:

    make build
    .tools/venv/bin/python deploy/stand_ins.py > .env
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / os.environ.get("TARN_PROFILE", "debug")
SERVERS, DEPLOY = ROOT / ".tools/servers", ROOT / ".tools/deploy"

TARN = ["tarn", "tarn-catalog", "tarn-coordinator", "tarn-query", "tarn-compaction"]
# Each image's programs, and the user that the real one runs as.
IMAGES = {
    "tarn": ([PROGRAMS / name for name in TARN], "65532:65532"),
    "etcd": ([SERVERS / "bin/etcd", SERVERS / "bin/etcdctl"], "0"),
    "minio": ([SERVERS / "bin/minio", DEPLOY / "bin/mc"], "0"),
    "nginx": ([DEPLOY / "sbin/nginx", DEPLOY / "bin/curl"], "0"),
}
DOCKERFILE = """FROM scratch
COPY files /
ENV PATH=/usr/local/bin LD_LIBRARY_PATH=/usr/local/lib
USER {user}
"""


def add_libraries(program: Path, files: Path) -> None:
    # ldd fails for a static program, which needs none.
    linked = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    for name, path in re.findall(r"^\s*(?:(\S+) => )?(/\S+) \(0x", linked, re.MULTILINE):
        # The loader is named by its full path, which wins over the folder.
        target = files / (Path("/usr/local/lib") / (name or path)).relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)


def build(name: str) -> str:
    (programs, user), tag = IMAGES[name], f"tarn-stand-in-{name}"
    with tempfile.TemporaryDirectory() as context:
        files = Path(context, "files")
        for folder in ["usr/local/bin", "etc/ssl/certs", "tmp"]:
            (files / folder).mkdir(parents=True)
        (files / "tmp").chmod(0o1777)
        # The real images have root certificates, and the S3 client warns if it finds none.
        shutil.copy(DEPLOY / "ssl/cacert.pem", files / "etc/ssl/certs/ca-certificates.crt")
        # Some programs need the loader although ldd lists nothing for them.
        add_libraries(Path("/bin/sh"), files)
        for program in programs:
            subprocess.run(["strip", "-o", files / "usr/local/bin" / program.name, program], check=True)
            add_libraries(program, files)
        Path(context, "Dockerfile").write_text(DOCKERFILE.format(user=user))
        subprocess.run(["docker", "build", "--quiet", "--tag", tag, context], stdout=sys.stderr, check=True)
    return tag


if __name__ == "__main__":
    for image in IMAGES:
        print(f"{image.upper()}_IMAGE={build(image)}")
