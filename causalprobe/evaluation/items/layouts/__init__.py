"""Files of minimal pairs, as their authors distribute them."""
