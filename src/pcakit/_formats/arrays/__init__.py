"""Files of bare numbers."""
