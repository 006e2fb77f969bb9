"""The Synth-tax analysis: rules, assumption checks and the A6 fit, all on item means. No torch."""
