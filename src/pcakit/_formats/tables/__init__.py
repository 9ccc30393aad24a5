"""Tables with named columns: delimited text, spreadsheets, Parquet, Arrow, JSON and statistics packages' files."""
