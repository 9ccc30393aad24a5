"""What every part needs, and none of it particular to PCA."""
