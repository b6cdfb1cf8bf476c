"""Runs recorded programs on Dask arrays. Internal, and imported only when one is met.

The recorder keeps its buffers in Dask arrays (`memory`), and hands over each segment (`segments`).
That is restated as `assignments` of whole arrays. Each stretch of them becomes a recipe
(`recipes`): `layers` of tasks, cut where chunks must meet. A layer's chunks follow its inputs'
(`layout`), and a chunk's program is the `restriction` of the stages to the `windows` that it
needs. `graphs` applies recipes to arrays, and `tasks` is all that a worker runs.
"""
