"""What a user should know about a table and its fit, as findings. `fit_findings.py` gathers those of a fit."""
