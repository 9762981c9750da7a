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


def test_a_folder_that_anyone_can_write_to_is_not_trusted(run, tmp_path):
    run()
    (tmp_path / "cache").chmod(0o777)
    assert run() == ["compiling", "21"]
