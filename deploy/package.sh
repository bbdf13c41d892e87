#!/usr/bin/env bash
# Packs a built `tarn` with its licence, manual and shell completions. Run it from the repository's root.
set -euo pipefail
program=$1 out=$2

name="$("$program" --version | tr ' ' -)-$(rustc --print host-tuple)"
stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT

mkdir -p "$stage/$name/completions" "$out"
install -s "$program" "$stage/$name/tarn"
cp -r CHANGELOG.md LICENSE README.md docs "$stage/$name"
for shell in bash zsh fish; do
    "$program" completions $shell > "$stage/$name/completions/tarn.$shell"
done
tar -czf "$out/$name.tar.gz" -C "$stage" --owner=0 --group=0 "$name"
echo "$out/$name.tar.gz"
