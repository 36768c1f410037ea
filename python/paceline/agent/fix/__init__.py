"""`--fix` and `--compress`: the only part of the agent that changes what a job does.

Ranks agree on a change when a DDP module is built, since they all build it together. Paceline registers its comm hook
only at the module's first forward, with no communication, so that a hook which the script registers takes precedence.
"""
