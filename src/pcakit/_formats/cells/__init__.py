"""Single cells, as AnnData and Cell Ranger store them."""
