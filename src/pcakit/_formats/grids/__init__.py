"""Grids in NetCDF and Zarr, through xarray; and rasters in GeoTIFF, through rasterio."""
