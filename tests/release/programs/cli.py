"""The `tickwheel` command, wherever this copy keeps it."""

from importlib.metadata import distribution

main = distribution("tickwheel").entry_points["tickwheel"].load()

if __name__ == "__main__":
    main(prog_name="tickwheel")
