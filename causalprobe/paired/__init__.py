"""`test`: the clustered paired test on any table. No torch."""
