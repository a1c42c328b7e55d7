"""From a model to one with integer weights on coded inputs."""
