"""Answering the callers who watch a job."""
