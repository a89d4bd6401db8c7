"""The methods, one to a file. `qprune.engine.spec.methods` lists them."""
