"""Natural sentences, from a treebank with Universal Dependencies' annotation."""
