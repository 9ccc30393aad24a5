"""`pcakit fit`. It starts in `command.py`, and `rows.py` lists the stages of a usual run."""
