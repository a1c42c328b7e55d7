"""Trainers for trees of threshold units. The entry points are `fit.fit_tree` and `refinement.refine_tree`."""
