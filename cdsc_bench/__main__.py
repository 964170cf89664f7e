"""The `cdsc-bench` program."""


def start() -> None:
    """Run the command line. An interrupt during its import exits without a traceback."""
    try:
        from cdsc_bench.cli import main
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    main(prog_name="cdsc-bench")


if __name__ == "__main__":
    start()
