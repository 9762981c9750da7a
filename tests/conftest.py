import pytest
from harness import GAUSSIAN, jsonl, new_model, noise, output_of, table

import onad_cli.commands.run
import onad_cli.files.tracker  # noqa: F401


@pytest.fixture(scope="session")
def kernels():
    """Loaded once, like the modules above, so that no fork has to."""
    for config in (GAUSSIAN, {}):
        for data in (jsonl(table([*noise(99)[:, 0], 99])), b"v,w\n" + b"1.5,x\n" * 99):
            output_of(new_model(config), data)
