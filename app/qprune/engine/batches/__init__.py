"""The checks of a dataset that grows: which batches, and whose values in them, to select on."""
