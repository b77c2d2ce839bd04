"""Stated limits, each well above real use. docs/claims.md lists them."""

MIB = 2**20
YAML_BYTES = 4 * MIB
YAML_DEPTH = 32
YAML_VALUES = 200_000  # with aliases expanded
PROMPT_FILE_BYTES = 16 * MIB
DATA_FILE_BYTES = 512 * MIB  # a recording, summary, vector or lock
CORPUS_TOKENS = 100_000_000
COEFFICIENTS = 41
DIRECTIONS = 10_000
VARIANTS = 256  # of one check
SWEEP_CELLS = 200_000
SWEEP_SAMPLES = 5_000_000
NEW_TOKENS = 32_768
REGEX_CHARACTERS = 10_000
REGEX_REPEATS = 100_000  # the product of a pattern's counted repeats, which compiling unrolls
REGEX_SECONDS = 1.0  # for one completion
METRIC_DEPTH = 32
