from concurrent.futures import ThreadPoolExecutor

from onad_cli.commands import options
from onad_cli.commands.terminal import Terminal
from onad_cli.config.load import Request
from onad_cli.core.errors import OnadError, UsageError, listing
from onad_cli.numerics import lanes
from onad_cli.numerics.jit import Kernel
from onad_cli.numerics.native import cache
from onad_cli.run.rehearsal import rehearsals


def compile(config: options.ConfigName = None, quiet: options.Quiet = False) -> None:
    """Fill the kernel cache now, for the default on every format, and for a config's stages.

    Example: onad compile -c sensors
    """
    jobs, wanted = list(rehearsals(Request.named(config, {}).merged())), cache.cache_folders()[0]
    if cache.writable_folder() != wanted:
        cause = "it must be a folder that you, and no others, can write to"
        raise OnadError(f"cannot keep kernels in {wanted.path}: {cause}")
    with Terminal(quiet) as terminal, ThreadPoolExecutor(2 * lanes.COUNT) as threads:
        left_out = []
        for job, future in [(job, threads.submit(job.run)) for job in jobs]:
            try:
                future.result()
            except UsageError:
                left_out.append(job.name)
        if not all((wanted.path / name).exists() for name in Kernel.loaded):
            raise OnadError(f"cannot keep kernels in {wanted.path}: is its disk full?")
        if left_out:
            terminal.say(f"compiled at their first use, since they need data: {listing(left_out)}")
        if terminal.is_watched:
            terminal.say(f"the kernels are in {wanted.path}")
