"""`--fix` and `--compress` for FSDP and ZeRO: carries their gathers and reductions with fewer bytes between hosts.

An adapter turns a framework's collective into a request, and the exchange gives it the result that the collective would
have had. fsdp.py, zero.py and deferral.py alone know the frameworks' private names. docs/sharded.md has the method.
"""
