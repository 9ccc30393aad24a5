"""Kinds of block: a run of whole rows or whole columns in one storage format, and its arithmetic."""

from pcakit._blocks.base import Block, Spread
from pcakit._blocks.dense import DenseBlock
from pcakit._blocks.sparse import SparseBlock

__all__ = ["Block", "DenseBlock", "SparseBlock", "Spread"]
