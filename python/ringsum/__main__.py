"""`python -m ringsum` is the `ringsum` command."""

from _ringsum_command import main

if __name__ == "__main__":
    main()
