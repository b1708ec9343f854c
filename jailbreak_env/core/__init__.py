"""Only here so that released pickles still open."""
