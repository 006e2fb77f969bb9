"""`patch`: does the model use this layer, head, neuron or subspace?"""
