"""`python -m shardline`."""

from shardline._cli import program

if __name__ == "__main__":
    program()
