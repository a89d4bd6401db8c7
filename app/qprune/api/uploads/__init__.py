"""Receiving a request's body and reading it within bounded memory."""
