"""JSGF: its syntax, the expansion of rules into an FST, parsing with that FST, and the semantics of tags."""
