"""Fits that repeat the plain one, or that solve another matrix in its place."""
