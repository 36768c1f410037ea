"""`--fix` and `--compress`: the only part of the agent that changes what a job does.

All that needs the other ranks happens when a DDP module is built, which every rank does together. A module is taken
over at its first forward, without a word to the others, so that a comm hook of the script's own comes first.
"""
