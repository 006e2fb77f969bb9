"""The paper's rules, hypotheses, assumptions and regression, on item means. No torch."""
