"""Applies tuned settings, and makes a run a trial of `paceline tune`. It is loaded only for those."""
