"""Bus interfaces: the top-level ports of a build, and the wrappers that connect them to the classifier core."""
