"""The methods that compute one answer and learn no policy."""
