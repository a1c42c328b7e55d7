"""The Python interface, which joins the packages below it."""
