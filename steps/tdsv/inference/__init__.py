"""The exported model, enrolment and scoring, and the verifier."""
