"""Each step timed beside Kaldi's programs, on the same work."""
