"""Sentences with a subject, a distractor of the other number and a verb to predict."""
