"""Systems: train, extract, enroll and score."""
