"""One module of `CASES` for each part of the package."""
