"""A fresh fit's sample of its rows, and the patterns and gross faults that are found in it."""
