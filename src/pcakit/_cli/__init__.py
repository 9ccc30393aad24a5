"""The `pcakit` command."""


def main() -> None:
    from pcakit._cli.app import app

    app(prog_name="pcakit")
