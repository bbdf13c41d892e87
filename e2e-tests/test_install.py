"""Each way to install gives a `tarn` that runs outside the checkout, and needs no protoc."""

import os
import shutil
import subprocess

import pytest
from harness.process import ENVIRONMENT, PROGRAMS, ROOT

pytestmark = pytest.mark.install


def build(*command, cwd):
    subprocess.run(command, cwd=cwd, env=os.environ | {"PROTOC": "/nonexistent"}, check=True)


def check_demo(program, folder):
    done = subprocess.run([program, "demo"], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, check=True)
    assert "MERGE BRANCH" in done.stdout
    assert "The demo's lake is now deleted" in done.stdout


def test_cargo_install_from_git(tmp_path):
    # The checkout's target folder has the dependencies built already.
    options = ["--debug", "--root", tmp_path, "--target-dir", PROGRAMS.parent]
    build("cargo", "install", "--locked", "--git", ROOT.as_uri(), "tarn", *options, cwd=tmp_path)
    assert os.listdir(tmp_path / "bin") == ["tarn"]
    check_demo(tmp_path / "bin/tarn", tmp_path)


def test_the_tarball(tmp_path):
    build("make", "dist", "PROFILE=dev", cwd=ROOT)
    shutil.unpack_archive(max((PROGRAMS.parent / "dist").glob("*.tar.*"), key=os.path.getmtime), tmp_path)
    [folder] = tmp_path.iterdir()
    assert {"CHANGELOG.md", "LICENSE", "README.md", "completions", "docs", "tarn"} == set(os.listdir(folder))
    check_demo(folder / "tarn", tmp_path)
