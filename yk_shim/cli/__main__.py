"""`python -m yk_shim.cli`, for callers that know the interpreter but not where its scripts are."""

from yk_shim.cli.main import main

if __name__ == "__main__":
    main()
