"""Default settings. This module imports nothing heavy, so the command's help can show them."""

import os

MODEL = "en"
GRAMMAR = "numbers"
RULE = "R3"
THRESHOLD = 0.9
"""The minimum confidence of an accepted result."""
SPOT_THRESHOLD = 0.5
"""The same, for keyword spotting."""
PRUNE_THRESHOLD = 0.001
"""The minimum probability of a variant under R3, relative to its word's most probable variant."""
PAUSE = 0.7
"""The trailing silence, in seconds, that ends a live utterance."""
POSTERIOR_SCALE = 0.25
"""The acoustic scale of external posteriors."""
MAX_CONNECTIONS = 100
CPU_COUNT = os.process_cpu_count() or 1
