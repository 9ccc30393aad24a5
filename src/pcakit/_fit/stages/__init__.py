"""The stages of a plain fit, which `fit.py` lists in their order."""
