import errno
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from harness import SAMPLES, environment, onad
from stage_examples import CONFIGS, SHIPPED

from onad_cli.commands import run as run_command
from onad_cli.commands.app import exit_status
from onad_cli.config.load import parse_config
from onad_cli.config.settings import Config
from onad_cli.numerics.jit import Kernel, kernel
from onad_cli.numerics.native import cache, loader
from onad_cli.run.rehearsal import rehearsals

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


def test_a_kernel_moves_from_the_spare_folder_once_the_first_can_take_it(run, tmp_path):
    run(ONAD_CACHE_DIR=str(tmp_path / "caller.py" / "cache"))
    assert run() == ["21"]
    assert run(TMPDIR=str(tmp_path / "other")) == ["21"]


def test_compile_fails_on_a_full_disk_and_leaves_no_litter(tmp_path, monkeypatch, capfd):
    def fail(*given):
        raise OSError(errno.ENOSPC, "No space left on device")

    warm = cache.writable_folder()
    monkeypatch.setattr(cache, "cache_folders", lambda: (cache.Folder(tmp_path, 0o700), warm))
    monkeypatch.setattr(Path, "write_bytes", fail)
    monkeypatch.setattr(Kernel, "loaded", set())
    for each in Kernel.named.values():
        monkeypatch.setattr(each, "_entries", [])
    assert exit_status(["compile"]) == 1
    assert "is its disk full" in capfd.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_fork_waits_for_another_thread_that_compiles(run, tmp_path):
    run()
    script = """
import os, signal, threading, time
from callee import step
from onad_cli.numerics import jit

total = jit.kernel(lambda n: step(n))
threading.Thread(target=total, args=(1.5,)).start()
while not jit._compiling_lock.locked():
    time.sleep(0.001)
if not os.fork():
    signal.alarm(100)
    os._exit(total(2))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    env = environment(ONAD_CACHE_DIR=str(tmp_path / "cache"))
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env) == b"3\n"


def test_a_cached_kernel_runs_without_numba(run, tmp_path):
    run()
    command = [sys.executable, "-X", "importtime", "caller.py"]
    env = environment(ONAD_CACHE_DIR=str(tmp_path / "cache"))
    done = subprocess.run(command, cwd=tmp_path, env=env, text=True, capture_output=True)
    assert (done.stdout, " llvmlite" in done.stderr, " numba" in done.stderr) == (
        "21\n",
        True,
        False,
    )


def test_one_that_needs_a_function_of_numbas_own_still_loads(run):
    run(amount="3; import math", sign="+ int(math.lgamma(n)) +")
    assert run(amount="3; import math", sign="+ int(math.lgamma(n)) +") == ["62"]


class Pair(NamedTuple):
    values: np.ndarray
    factor: float


@kernel
def weighted(pair):
    total = 0.0
    for at, value in enumerate(pair.values.flat):
        total += (at + 1) * value * pair.factor
    return total, pair.values.size


def test_a_kernel_is_never_run_on_other_types_than_it_was_compiled_for():
    whole = np.arange(12.0)
    arrays = [
        whole,
        whole[::-2],
        whole.astype(np.float32),
        whole.reshape(3, 4),
        whole.reshape(3, 4).T,
    ]
    for pair in [*(Pair(each, 2.5) for each in arrays), Pair(whole, 2), Pair(whole, np.True_)] * 2:
        assert weighted(pair) == weighted.function(pair)
    with pytest.raises(TypeError, match="arrays, numbers and tuples"):
        weighted(Pair([1.0], 1.0))


def kernels_loaded_by(monkeypatch, *commands):
    """As by new processes."""
    for each in Kernel.named.values():
        monkeypatch.setattr(each, "_entries", [])
    names, load = set(), loader.load
    monkeypatch.setattr(loader, "load", lambda code: names.add(code.name) or load(code))
    for words in commands:
        # They would take over this process's signals.
        monkeypatch.setattr(run_command, "stop_gently_on_signals", lambda *given: None)
        assert exit_status(list(map(str, words))) == 0
    return set(names)


def test_compile_leaves_nothing_to_compile_for_the_samples(monkeypatch, tmp_path, capfd):
    runs = [
        [SAMPLES / name] for name in (*SHIPPED.values(), "access.log", "auth.log", "scrapes.prom")
    ]
    runs += [[SAMPLES / name, "--every", "1m"] for name in ("access.log", "auth.log")]
    named = (SAMPLES / "servers.jsonl").read_text().replace("web", "東京")
    (tmp_path / "named.jsonl").write_text(named)
    runs += [[tmp_path / "named.jsonl", "--group-by", "host"]]
    runs += [[SAMPLES / "fleet.jsonl", "--every", "5m", "--group-by", "host", "--peers"]]
    runs += [[SAMPLES / "servers.jsonl", "--group-by", "host", "--report", tmp_path / "page.html"]]
    commands = (["run", *words, "--only", "incidents"] for words in runs)
    assert kernels_loaded_by(monkeypatch, *commands) <= kernels_loaded_by(monkeypatch, ["compile"])
    for name, sample in SHIPPED.items():
        needed = kernels_loaded_by(
            monkeypatch, ["run", "-c", name, SAMPLES / sample, "-o", os.devnull]
        )
        assert needed - kernels_loaded_by(monkeypatch, ["compile", "-c", name]) == set()
    assert "first use" not in capfd.readouterr().err


@pytest.mark.parametrize("name", CONFIGS)
def test_every_stage_can_be_compiled_with_no_data(name):
    default = len(list(rehearsals(Config())))
    own = list(rehearsals(parse_config(CONFIGS[name])))[default:]
    assert own or name == "auto"
    for rehearsal in own:
        rehearsal.run()


def test_compile_refuses_a_cache_that_runs_would_not_use(tmp_path):
    tmp_path.chmod(0o777)
    assert str(tmp_path) in onad("compile", env={"ONAD_CACHE_DIR": str(tmp_path)}, status=1).err
