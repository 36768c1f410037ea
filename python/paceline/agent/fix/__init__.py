"""`--fix` and `--compress`: the only part of the agent that changes what a job does.

All ranks vote on each DDP module through the job's store, before any collective of Paceline's. consent.py says when.
"""
