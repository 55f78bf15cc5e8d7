"""How much input is too much. docs/reference/manifest.md states each of these."""

MAX_FILE_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 250_000
"""In one file or request. An alias counts as all that it stands for, here and below."""
MAX_CHARACTERS = 16 * 2**20
MAX_DOCUMENTS = 1000
MAX_PROBLEMS = 1000

MAX_SPEC_BYTES = 128 * 2**10
MAX_REPLICAS = 100_000
MAX_LABELS = 256
MAX_COUNT = 1_000_000
MAX_CORES = 1_000_000
MIN_SIZE = 10**6
MAX_SIZE = 4096 * 2**40
MAX_REGIONS = 32
MAX_SIDECARS = 16
MAX_ALIASES = 32
MAX_ALLOW_FROM = 256
MIN_CPU_LIMIT = 0.01
MIN_CONTAINER_MEMORY = 6 * 2**20
