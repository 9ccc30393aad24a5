"""Data and files that several test modules share."""
