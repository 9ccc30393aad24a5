"""The steps, a file each. `_prepare/catalogue.py` finds every step here, and no other package imports one."""
