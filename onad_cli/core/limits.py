"""Fixed sizes. docs/formats.md lists the limits for users."""

WARM_UP = 30
BATCH_BYTES = 1 << 20
RECORD_BYTES = 16 << 20
NESTING = 64
COLUMNS = 10_000
LATE_FIELDS = 2000
TEMPLATES = 4096
OPEN_BUCKETS = 2_000_000
# Each field below an object repeats the path to it, so a long one would multiply.
PATH_CHARACTERS = 1000
SCRATCH_VALUES = 50_000_000
CONFIG_BYTES = 1 << 20
YAML_ALIAS_NODES = 100_000
