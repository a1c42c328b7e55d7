"""One module or package per source library. Each is discovered and registers its parsers in `registry`.

A source imports its library only inside the parser that needs it, so the others work without that library.
"""
