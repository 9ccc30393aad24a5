"""PCA worked step by step: the numbers (`case`) become a `document`, which is set as `text` or as a `page`."""

from pcakit._explain.explanation import explain
