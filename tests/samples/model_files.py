"""Model files with some of their contents changed."""

import json

import numpy as np


def altered(source, path, changes):
    with np.load(source) as archive:
        flat = json.loads(archive["pcakit"].tobytes()) | {name: archive[name] for name in archive if name != "pcakit"}
    flat |= {key: change(flat.get(key)) for key, change in changes.items()}
    arrays = {key: flat.pop(key) for key in list(flat) if isinstance(flat[key], np.ndarray)}
    np.savez(path, pcakit=np.frombuffer(json.dumps(flat).encode(), "u1"), **arrays)
    return path
