"""Fit a folder of Parquet files on a Dask cluster: one that it starts on this machine, or yours."""

import argparse

import dask.dataframe as dd
from distributed import Client

import pcakit

if __name__ == "__main__":  # the workers import this file too
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="at a path that every worker can read")
    parser.add_argument("-k", type=int, default=10, help="components")
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--address", help="of a running scheduler, such as tcp://scheduler:8786")
    parser.add_argument("--scores", help="a folder to write the scores to")
    arguments = parser.parse_args()

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(arguments.address) if arguments.address else Client(**local):
        try:
            table = dd.read_parquet(arguments.folder)
        except FileNotFoundError:
            parser.error(f"there is no folder {arguments.folder!r}")
        model = pcakit.fit(table, arguments.k, scale=arguments.scale)
        print(model)
        if arguments.scores:
            model.transform(table).to_parquet(arguments.scores)
