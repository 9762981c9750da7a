import os
import subprocess
import sys

import pytest
from harness import environment

CALLER = """
from callee import step
from onad_cli.numerics import compiling, jit

@jit.kernel
def total(n):
    return step(n)

compiling.listeners.append(lambda: print("compiling"))
print(total(20))
"""
CALLEE = """
from onad_cli.numerics.jit import helper

AMOUNT = {}

@helper
def step(n):
    return n {} AMOUNT
"""


@pytest.fixture
def run(tmp_path):
    def run(amount=1, sign="+", **variables):
        (tmp_path / "caller.py").write_text(CALLER)
        (tmp_path / "callee.py").write_text(CALLEE.format(amount, sign))
        env = environment(ONAD_CACHE_DIR=str(tmp_path / "cache"), TMPDIR=str(tmp_path)) | variables
        command = [sys.executable, "-B", "caller.py"]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    return run


def test_a_kernel_is_compiled_again_only_when_its_callee_changes(run):
    assert run() == ["compiling", "21"]
    assert run() == ["21"]
    assert run(amount=2) == ["compiling", "22"]
    assert run(sign="-") == ["compiling", "19"]


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b[:900] + b"x" * 9 + b[909:]])
def test_a_damaged_file_is_replaced(run, tmp_path, damage):
    run()
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert run() == ["compiling", "21"]
    assert run() == ["21"]


def test_it_works_with_no_writable_folder(run, tmp_path):
    blocked = str(tmp_path / "caller.py" / "cache")
    assert run(ONAD_CACHE_DIR=blocked) == ["compiling", "21"]
    assert run(ONAD_CACHE_DIR=blocked) == ["21"]
    assert run(ONAD_CACHE_DIR=blocked, TMPDIR=blocked) == ["compiling", "21"]


@pytest.mark.parametrize("mode", [0o777, 0o775])
@pytest.mark.parametrize("pattern", ["cache", "cache/*"])
def test_what_others_can_write_to_is_not_trusted(run, tmp_path, pattern, mode):
    run()
    next(tmp_path.glob(pattern)).chmod(mode)
    assert run() == ["compiling", "21"]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make a link for another user")
def test_another_users_link_is_not_followed(run, tmp_path):
    run()
    (link := tmp_path / "link").symlink_to(tmp_path)
    assert run(ONAD_CACHE_DIR=str(link / "cache")) == ["21"]
    os.lchown(link, 12345, 12345)
    assert run(ONAD_CACHE_DIR=str(link / "cache")) == ["compiling", "21"]


def test_the_spare_folder_is_private(run, tmp_path):
    spare = tmp_path / f"onad-{os.getuid()}"
    for _ in range(2):
        run(ONAD_CACHE_DIR=str(tmp_path / "caller.py" / "cache"))
        assert spare.stat().st_mode & 0o777 == 0o700
        spare.chmod(0o755)
