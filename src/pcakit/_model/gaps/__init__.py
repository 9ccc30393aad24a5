"""New rows that lack values or whole columns."""
