"""The test suite. Its directories mirror the packages of tlc."""
