"""Data directories, words, trial lists, protocols and augmentation, with their checks."""
