#!/usr/bin/env bash
# Builds stand-ins for the two base images of deploy/Dockerfile, for a machine that reaches Debian's packages but no
# registry. It needs root and debootstrap, and prints the flags that make `docker build` use the stand-ins:
#
#   make test-image IMAGE_FLAGS="$(deploy/stand_in_bases.sh)"
set -euo pipefail

root=$(mktemp --directory)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

import_as() {
    tar --create --directory "$root" . | docker import --change 'ENV PATH=/opt/rust/bin:/usr/local/bin:/usr/sbin:/usr/bin' - "$1" >&2
}

debootstrap --variant=minbase bookworm "$root" >&2
import_as tarn-stand-in-debian

# The Rust image also has a C compiler, and here this machine's toolchain and the certificates that this machine trusts.
chroot "$root" apt-get install --yes --no-install-recommends ca-certificates gcc libc6-dev >&2
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
cp --recursive "$(rustc --print sysroot)" "$root/opt/rust"
import_as tarn-stand-in-rust

echo --build-arg BASE_IMAGE=tarn-stand-in-debian --build-arg RUST_IMAGE=tarn-stand-in-rust
