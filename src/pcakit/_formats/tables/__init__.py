"""Tables with named columns: delimited text, spreadsheets, Parquet and Arrow."""
