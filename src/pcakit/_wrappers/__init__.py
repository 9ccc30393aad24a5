"""Tables that are made from other tables. Each passes the `Origin` of the one within it on whole."""
