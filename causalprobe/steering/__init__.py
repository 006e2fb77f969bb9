"""`steer`: does this vector do more than any other would?"""
