"""`circuit`: is this set of sites the mechanism?"""
