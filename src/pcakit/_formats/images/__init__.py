"""Folders of images."""

#: The endings by which images are known without loading Pillow.
IMAGE_ENDINGS = ".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pnm", ".bmp", ".gif", ".tif", ".tiff", ".webp"
