"""Every failure as a problem document."""
