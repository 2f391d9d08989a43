"""What every part is given: utterances, enrolments, trials and blocks of work."""
